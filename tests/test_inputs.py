import shutil
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from footage import load_cat
from hypothesis import given
from hypothesis import strategies as st
from media_files import encode_video
from PIL import ExifTags, Image
from skimage import data
from stored import get_states, make_fake_segmenter, run_job

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.pipeline.inputs import find_one_source, find_sources
from ovseg_cli.pipeline.job import Job
from ovseg_cli.pipeline.naming import clip_names, match_sources_to_clips
from ovseg_cli.pipeline.plan import Plan
from ovseg_cli.pipeline.pools import LocalPool
from ovseg_cli.store.index import Entry, Index
from ovseg_cli.store.listing import Classes, Listing
from ovseg_cli.store.output_directory import OutputDirectory
from ovseg_cli.video.source import ImageGrouping, Source


def found_among(folder, names, sizes=None):
    for name in names:
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (sizes or {}).get(name, (8, 6))).save(path, "png")
    sources = find_sources([folder, folder / names[0]] if names[0].endswith("mp4") else [folder])
    return [[path.relative_to(folder).as_posix() for path in source.files] for source in sources]


def test_a_folder_gives_its_clips_once_without_sidecars_or_our_own_outputs(tmp_path):
    wanted = ["a.mp4", "deep/B.MOV", "overlays/c.mp4", "photo.jpg"]
    unwanted = """._a.mp4 a.jpg a-poster.png folder.jpg notes.txt .hidden/d.mp4 ovseg-preview.png
        __MACOSX/e.mp4 out/overlays/a.mp4 out/tracks/a.sqlite out/davis/a/00000.png"""
    assert found_among(tmp_path, wanted + unwanted.split()) == [[name] for name in wanted]


def test_evenly_numbered_images_make_clips_with_distinct_names(tmp_path):
    left, right = ([f"rig/{eye}_{n}.png" for n in (8, 9, 10, 12, 13)] for eye in "lr")
    thinned = [f"fifth/{n:05d}.JPG" for n in (0, 5, 10)]
    assert found_among(tmp_path, left + right + thinned) == [thinned, left, right]
    assert len(set(clip_names(find_sources([tmp_path])))) == 3


def test_images_with_uneven_numbers_or_several_sizes_stay_separate(tmp_path):
    rotated = [f"a/{n}.jpg" for n in (1, 2, 3)]
    uneven = [f"b/{n}.jpg" for n in (17, 25, 900)]
    found = found_among(tmp_path, rotated + uneven, {rotated[1]: (6, 8)})
    assert found == [[name] for name in rotated + uneven]


def save_images(directory, images, pattern="IMG_{:04d}.jpg"):
    directory.mkdir(parents=True, exist_ok=True)
    for index, image in enumerate(images, 1):
        Image.fromarray(image).resize((160, 120)).save(directory / pattern.format(index))
    return directory


def make_panning_images(count=5):
    return [load_cat()[:240, 6 * index : 6 * index + 320] for index in range(count)]


def make_visitor_images(positions):
    """A fixed camera's view, with a cat at each of the (x, y) `positions` in turn."""
    background, cat = data.coffee()[::2, ::2], load_cat()[::5, ::5]
    images = [background.copy() for _ in positions]
    for image, (x, y) in zip(images, positions, strict=True):
        image[y : y + cat.shape[0], x : x + cat.shape[1]] = cat
    return images


@pytest.fixture
def photo_directory(tmp_path):
    return save_images(tmp_path / "a" / "trip", [data.astronaut(), load_cat(), data.coffee()])


def test_unrelated_camera_photos_of_one_size_stay_separate(photo_directory):
    notes = []
    assert len(find_sources([photo_directory], notify=notes.append)) == 3
    assert "not continuous" in notes[0] and "--images frames" in notes[0]


@pytest.mark.parametrize("pattern", ["IMG_{:04d}.jpg", "{}.png"])
def test_continuity_decides_between_frames_and_photos(tmp_path, pattern):
    jumping = make_visitor_images([(10, 10), (200, 130), (20, 120), (190, 20), (100, 70)])
    walking = make_visitor_images([(10 + 5 * index, 60) for index in range(5)])
    cases = [(jumping, 5), (walking, 1), (make_panning_images(), 1), (walking[:1] * 5, 1)]
    for index, (images, expected_count) in enumerate(cases):
        directory = save_images(tmp_path / str(index), images, pattern)
        assert len(find_sources([directory])) == expected_count, index


@pytest.mark.parametrize(("interval_seconds", "expected_count"), [(0, 1), (10, 5)])
def test_capture_times_far_apart_mean_photos(tmp_path, interval_seconds, expected_count):
    for index, image in enumerate(make_panning_images()):
        exif, time = Image.Exif(), f"2026:05:01 12:00:{index * interval_seconds:02d}"
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = time
        Image.fromarray(image).save(tmp_path / f"{index}.jpg", exif=exif)
    assert len(find_sources([tmp_path])) == expected_count


def test_the_grouping_option_overrides_the_decision(photo_directory, tmp_path):
    [source] = find_sources([photo_directory], grouping=ImageGrouping.FRAMES)
    assert source == find_one_source(photo_directory)
    assert find_sources(source.files[::-1], grouping=ImageGrouping.FRAMES) == [source]
    frames = save_images(tmp_path / "frames", make_panning_images())
    assert len(find_sources([frames], grouping=ImageGrouping.PHOTOS)) == 5


def test_forced_frames_may_differ_in_several_numbers_and_stay_one_clip(tmp_path):
    names = ("9-58.png", "9-59.png", "10-00.png", "10-01.png")
    for name in names:
        Image.new("RGB", (8, 6)).save(tmp_path / name)
    [source] = find_sources([tmp_path], grouping=ImageGrouping.FRAMES)
    assert source.images == names
    assert find_sources([tmp_path], stored_sources=[source]) == [source]


def test_stored_images_keep_their_grouping_even_if_moved(photo_directory, tmp_path):
    stored = [replace(find_one_source(photo_directory), reader_version=1)]
    with pytest.raises(OvsegError, match="already labelled as frames"):
        find_sources([photo_directory], grouping=ImageGrouping.PHOTOS, stored_sources=stored)
    namesake = save_images(tmp_path / "b" / "trip", [data.coffee(), load_cat(), data.astronaut()])
    assert len(find_sources([namesake], stored_sources=stored)) == 3
    for directory in (shutil.copytree(photo_directory, tmp_path / "c" / "trip"), photo_directory):
        assert len(find_sources([directory], stored_sources=stored)) == 1
    frames = save_images(tmp_path / "frames", make_panning_images())
    stored = find_sources([frames], grouping=ImageGrouping.PHOTOS)
    assert find_sources([frames], stored_sources=stored) == stored


def test_a_directory_gives_what_ffmpeg_reads_and_names_what_it_skips(tmp_path):
    images = [cv2.resize(image, (64, 48)) for image in make_panning_images(8)]
    for name, format_name, codec in [
        ("a.264", "h264", "libx264"),
        ("b.MOD", "mpeg", "mpeg2video"),
        ("c.mjpeg", "mjpeg", "mjpeg"),
        ("d", "mpegts", "libx264"),
        ("e.LRV", "mp4", "libx264"),
        (".f.mp4", "mp4", "libx264"),
    ]:
        encode_video(tmp_path / name, images, format_name=format_name, codec=codec)
    Image.fromarray(images[0]).save(tmp_path / "b.JPG")
    (tmp_path / "g.NEF").write_bytes((tmp_path / "b.JPG").read_bytes())
    (tmp_path / "go.mod").write_text("module example\n")
    (tmp_path / "list.m3u8").write_text("#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nd\n")
    (tmp_path / "noise.bin").write_bytes(np.random.default_rng(0).bytes(100_000))
    sources = find_sources([tmp_path], notify=(notes := []).append)
    assert [source.path.name for source in sources] == ["a.264", "b.MOD", "c.mjpeg", "d"]
    assert [len(list(source.open())) for source in sources] == [8] * 4
    assert {note.rpartition(": ")[2] for note in notes} == {".f.mp4", "b.JPG", "e.LRV", "g.NEF"}


def test_namesakes_get_distinct_names_that_survive_a_move(tmp_path):
    paths = ["x/clip.mp4", "y/clip.mp4", "y/Clip.mov", "y/other.mp4"]
    here, there = ([Source(tmp_path / root / path) for path in paths] for root in "ab")
    names = clip_names(here)
    assert names == clip_names(there) == clip_names(here[::-1])[::-1]
    assert len({name.lower() for name in names}) == 4 and names[3] == "other"


paths = st.builds("/{}/{}.mp4".format, st.sampled_from("xyz"), st.sampled_from("aAb"))


@given(st.lists(st.lists(paths, min_size=1, unique=True), max_size=4))
def test_a_name_never_changes_as_others_join(runs):
    known = {}
    for run in runs:
        sources = [Source(Path(path).resolve()) for path in run]
        entries = {name: Entry(Listing(0, name), source) for name, source in known.items()}
        names = match_sources_to_clips(sources, sources, entries, entries)
        for name, source in zip(names, sources, strict=True):
            assert known.setdefault(name, source) == source
    assert len({name.lower() for name in known}) == len({path for run in runs for path in run})


def test_each_stream_is_a_clip_of_an_output_directory_that_keeps_its_frames(tmp_path):
    front, rear = load_cat()[:48, :64], load_cat()[200:248, 300:364]
    path, output_directory = tmp_path / "drive.mp4", tmp_path / "out"
    [stored] = find_sources([encode_video(path, [front] * 2)])
    known = {"stored_sources": [stored.resolved()], "stored_stamps": {stored.stamp()}}
    assert len(find_sources([encode_video(path, [front] * 2, [rear] * 2)], **known)) == 2
    # As 0.2.0 labelled it: the first stream only.
    legacy_source = Source(path, reader_version=1)
    plan = Plan([legacy_source], Classes.numbered(["bicycle", "cat"]))
    job = Job(plan, OutputDirectory(output_directory), [], overlays=False)
    job.run(LocalPool(make_fake_segmenter(), 1), lambda *_: nullcontext(lambda _: None))
    states = get_states(run_job([path], output_directory))
    assert states == {"drive": "already labelled", "drive-stream2": "labelled"}
    entries = Index.load(OutputDirectory(output_directory)).clips.values()
    assert [(e.source.stream, e.source.reader_version) for e in entries] == [(0, 1), (1, 2)]
