import json

import av
import cv2
import footage
import numpy as np
import pytest
import typer
from media_files import add_sei_rotation, encode_video
from PIL import Image
from skimage import data

from ovseg_cli.commands.options import parse_time
from ovseg_cli.core.errors import OvsegError
from ovseg_cli.pipeline.inputs import find_sources
from ovseg_cli.video.decord_reader import DecordReader
from ovseg_cli.video.frames import Frame, Selection
from ovseg_cli.video.pyav_reader import PyAVReader
from ovseg_cli.video.writer import write_video

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("width", "codec"), [(450, "h264"), (451, "vp9")])
def test_size_colour_and_uneven_timing_survive_writing(tmp_path, width, codec):
    photo, times = np.ascontiguousarray(data.chelsea()[:, :width]), [0, 0.04, 0.05, 0.5, 0.54]
    path = tmp_path / "cam-12:30.mp4"
    write_video(path, [Frame(n, seconds, photo) for n, seconds in enumerate(times)], 25)
    frames = list(PyAVReader(path))
    assert [frame.seconds for frame in frames] == pytest.approx(times, abs=1e-4)
    assert np.abs(frames[0].image.mean((0, 1)) - photo.mean((0, 1))).max() < 2
    with av.open(path) as container:
        context = container.streams.video[0].codec_context
        assert (context.name, context.pix_fmt, context.width) == (codec, "yuv420p", width)
    content = path.read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")


@pytest.mark.parametrize(
    ("degrees", "mirrored"), [(90, False), (180, False), (270, False), (0, True)]
)
def test_phone_footage_is_turned_upright(tmp_path, degrees, mirrored):
    photo = np.ascontiguousarray(data.chelsea()[:, :450])
    with av.open(tmp_path / "turned.mov", "w") as container:
        stream = container.add_stream("libx264", 25, width=450, height=300)
        stream.set_display_rotation(degrees, hflip=mirrored)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(photo, "rgb24")) + stream.encode())
    [frame] = PyAVReader(tmp_path / "turned.mov")
    wanted = np.rot90(photo, degrees // 90)[:, :: -1 if mirrored else 1]
    assert np.abs(frame.image - wanted.astype(int)).mean() < 6


def test_unreadable_files_name_their_cause(tmp_path, cat_clip):
    contents = {
        "the file is empty": b"",
        "not a video": b"some notes\n" * 50,
        "unfinished": cat_clip.read_bytes()[:40],
    }
    for cause, content in contents.items():
        (tmp_path / "bad.mp4").write_bytes(content)
        with pytest.raises(OvsegError, match=cause):
            list(PyAVReader(tmp_path / "bad.mp4"))


CAUSES = {
    "incomplete_recording": "unfinished",
    "no_video_stream": "no video stream",
    "empty_file": "is empty",
    "not_a_video": "not a video",
    "macos_sidecar": "sidecar",
}


def ordinary_files(shared_data):
    folder = shared_data / "ordinary-files"
    entries = json.loads((folder / "expected.json").read_bytes())["files"]
    return [(folder / name, entry) for name, entry in entries.items() if (folder / name).exists()]


def cat_corner(image):
    cat = cv2.resize(data.chelsea(), (180, 120), interpolation=cv2.INTER_AREA)
    greys = (cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in (image, cat))
    return cv2.minMaxLoc(cv2.matchTemplate(*greys, cv2.TM_CCOEFF_NORMED))[3]


def test_ordinary_files_give_their_expected_frames(shared_data):
    files = ordinary_files(shared_data)
    assert len(files) > 40
    for path, entry in files:
        [source] = find_sources([path])
        if entry["expect"] == "refuse":
            with pytest.raises(OvsegError, match=CAUSES[entry["cause"]]):
                list(source.open())
            continue
        frames = list(reader := source.open())
        assert [frame.index for frame in frames] == list(range(entry["frames"])), path
        assert {f.image.shape[1::-1] for f in frames} == {(entry["width"], entry["height"])}, path
        for frame, key in ((frames[0], "box_first"), (frames[-1], "box_last")):
            assert cat_corner(frame.image) == pytest.approx(entry[key][:2], abs=2), path
        times = entry.get("timestamps") or np.arange(len(frames)) / entry.get("fps", 24)
        assert [frame.seconds for frame in frames] == pytest.approx(times, abs=0.005), path
        assert ("cut off" in "".join(reader.warnings)) == (entry["expect"] == "partial"), path
        middle = frames[len(frames) * 2 // 3]
        sought = next(source.open().read_from(middle.index, middle.seconds))
        assert sought.index == middle.index and (sought.image == middle.image).all(), path


def test_decord_matches_pyav_or_refuses_on_every_ordinary_file(shared_data):
    accepted = set()
    for path, _ in ordinary_files(shared_data):
        try:
            theirs = list(DecordReader(path))
        except OvsegError:
            continue
        accepted.add(path.name)
        for frame, ours in zip(theirs, PyAVReader(path), strict=True):
            assert frame.seconds == pytest.approx(ours.seconds), path
            assert cv2.PSNR(frame.image, ours.image) > 40, path
    assert {"clean.mp4", "rotate_90.mp4", "vfr.mp4", "h264.mkv"} <= accepted


@pytest.fixture(scope="module")
def long_clip(tmp_path_factory):
    photo = footage.load_cat()[100:196]
    images = [photo[:, 4 * index : 4 * index + 128] for index in range(70)]
    path = tmp_path_factory.mktemp("long") / "long.mkv"
    return encode_video(path, images, options={"g": "16", "preset": "veryfast"})


def test_decords_frames_match_pyavs_across_batches(long_clip):
    for theirs, ours in zip(DecordReader(long_clip), PyAVReader(long_clip), strict=True):
        assert (theirs.index, theirs.seconds) == (ours.index, pytest.approx(ours.seconds))
        assert cv2.PSNR(theirs.image, ours.image) > 40


def test_a_cut_off_recording_is_read_with_a_warning_but_not_by_decord(long_clip, tmp_path):
    whole = list(reader := PyAVReader(long_clip))
    assert not reader.warnings
    (path := tmp_path / "cut.mkv").write_bytes(
        long_clip.read_bytes()[: long_clip.stat().st_size // 2]
    )
    assert 20 < len(list(reader := PyAVReader(path))) < len(whole)
    assert "cut off" in reader.warnings[0]
    with pytest.raises(OvsegError, match="cut off"):
        DecordReader(path)


def test_a_selection_or_a_seek_keeps_the_sources_numbers(long_clip):
    reader = PyAVReader(long_clip)
    whole, chosen = list(reader), list(reader.read(Selection(1, 2, every=5)))
    assert [frame.index for frame in chosen] == [25, 30, 35, 40, 45]
    assert [frame.index for frame in reader.read(Selection(1, 1.125))] == [24, 25, 26]
    for frame in (*chosen, *reader.read_from(47, whole[47].seconds)):
        assert (frame.image == whole[frame.index].image).all()


def test_decord_rejects_interlacing_several_streams_and_rotation_in_sei(tmp_path):
    images = [footage.load_cat()[:96, :128]] * 2
    interlaced = encode_video(tmp_path / "a.mp4", images, options={"x264-params": "tff=1"})
    for cause, path in {
        "deinterlace": interlaced,
        "several video streams": encode_video(tmp_path / "b.mp4", images, images),
        "differs from PyAV's": add_sei_rotation(encode_video(tmp_path / "c.mp4", images), 180),
    }.items():
        with pytest.raises(OvsegError, match=cause):
            list(DecordReader(path))
    assert len(list(DecordReader(interlaced, is_legacy=True))) == 2


def test_times_as_people_type_them():
    texts = ["90", " 1:30", "01:30.0", "0:01:30", "90s", "90."]
    assert set(map(parse_time, texts)) == {90} and parse_time(".5") == 0.5
    for text in ("", "-1", "1:75", "1,5", "nan", "1:2:3:4"):
        with pytest.raises(typer.BadParameter):
            parse_time(text)


def test_an_oversized_picture_is_refused_before_it_is_decoded(tmp_path):
    Image.new("1", (20_000, 10)).save(tmp_path / "wide.png")
    with pytest.raises(OvsegError, match="limits are 16,384"):
        list(find_sources([tmp_path])[0].open())


@pytest.mark.parametrize("count", [2, 5])
def test_samples_come_one_from_each_stretch(long_clip, count):
    whole = {round(frame.seconds, 3): frame.image for frame in PyAVReader(long_clip)}
    samples = list(PyAVReader(long_clip).sample(count))
    assert [int(frame.seconds / (70 / 24) * count) for frame in samples] == list(range(count))
    assert all((frame.image == whole[round(frame.seconds, 3)]).all() for frame in samples)
