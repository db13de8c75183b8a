"""Interlacing, HDR, clock jumps, changes of shape, several streams and damage."""

from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from av.video.reformatter import ColorPrimaries, ColorTrc
from footage import load_cat
from media_files import concatenate_files, encode_video

from ovseg_cli.pipeline.inputs import find_sources
from ovseg_cli.video.frames import Selection
from ovseg_cli.video.pyav_reader import PyAVReader
from ovseg_cli.video.source import Source
from ovseg_cli.video.timeline import Timeline

LOSSLESS = {"qp": "0", "preset": "ultrafast"}


def make_bar_image(left, size_wh=(96, 64), side=24):
    image = np.zeros((*size_wh[::-1], 3), np.uint8)
    image[20 : 20 + side, left : left + side] = (200, 255, 60)
    return image


def measure_bar_size(image):
    return cv2.boundingRect((image[..., 1] > 128).astype(np.uint8))[2:]


@pytest.mark.parametrize("field_order", ["tff", "bff"])
def test_interlaced_frames_show_their_first_field_also_after_a_seek(tmp_path, field_order):
    first_fields, woven = ([make_bar_image(8 * n) for n in range(8)] for _ in range(2))
    second_rows = slice(int(field_order == "tff"), None, 2)
    for index, image in enumerate(woven):
        image[second_rows] = make_bar_image(8 * index + 4)[second_rows]
    path, options = tmp_path / "a.mkv", {"qp": "4", "g": "4", "x264-params": f"{field_order}=1"}
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 24, options, width=96, height=64)
        graph = av.filter.Graph()
        graph.link_nodes(
            graph.add_buffer(width=96, height=64, format="rgb24", time_base=Fraction(1, 24)),
            graph.add("setfield", field_order),
            graph.add("buffersink"),
        ).configure()
        for image in woven:
            graph.vpush(av.VideoFrame.from_ndarray(image, "rgb24"))
            container.mux(stream.encode(graph.vpull()))
        container.mux(stream.encode())
    frames = list(reader := PyAVReader(path))
    assert [frame.seconds for frame in frames] == pytest.approx(np.arange(8) / 24, abs=1e-3)
    for frame, expected in zip(frames, first_fields, strict=True):
        assert ((frame.image[22:42, :, 1] > 128) == (expected[22:42, :, 1] > 128)).all()
    assert (next(reader.read_from(4, frames[4].seconds)).image == frames[4].image).all()


def test_deinterlacing_keeps_the_colour_matrix_and_survives_a_change_of_size(tmp_path):
    options = {"qp": "4", "x264-params": "tff=1"}
    parts = [
        encode_video(
            tmp_path / f"{side}.ts",
            [np.full((side, side, 3), (200, 40, 40), np.uint8)] * 12,
            options=options,
            colorspace=1,
        )
        for side in (64, 32)
    ]
    with av.open(parts[0]) as container:
        first = next(container.decode())
    frames = list(PyAVReader(concatenate_files(tmp_path / "both.ts", parts)))
    assert first.interlaced_frame and first.colorspace == 1 and len(frames) == 24
    for frame in frames:
        assert frame.image[32, 32] == pytest.approx(first.to_ndarray(format="rgb24")[32, 32], abs=2)


@pytest.mark.parametrize(
    ("transfer", "signals"),
    [  # 18% gray, reference white, 400 nits and 1,000 nits, from ITU-R BT.2408
        (ColorTrc.ARIB_STD_B67, [0.38, 0.75, 0.86, 1.0]),
        (ColorTrc.SMPTE2084, [0.38, 0.58, 0.65, 0.75]),
    ],
)
def test_hdr_highlights_stay_distinct(tmp_path, transfer, signals):
    ramp = np.repeat(np.uint8(np.multiply(signals, 255)), 16)[None, :, None]
    tags = {"color_trc": transfer, "color_primaries": ColorPrimaries.BT2020}
    images = [np.tile(ramp, (16, 1, 3))]
    path = encode_video(tmp_path / "a.mkv", images, options=LOSSLESS, pix_fmt="yuv420p10le", **tags)
    [frame] = PyAVReader(path)
    gray, white, bright, peak = frame.image[8, 8::16, 1].astype(int)
    assert 100 < gray < 125 and 220 < white < bright - 5 and bright < peak - 3


@pytest.mark.parametrize(("format_name", "codec"), [("mpegts", "libx264"), ("mpeg", "mpeg2video")])
@pytest.mark.parametrize("second_start_seconds", [0, 99, 5000])
def test_clock_jumps_are_removed(tmp_path, format_name, codec, second_start_seconds):
    images = [load_cat()[:64, 8 * index : 8 * index + 96] for index in range(12)]
    parts = [
        encode_video(
            tmp_path / str(start),
            images,
            codec=codec,
            format_name=format_name,
            first_pts=24 * start,
        )
        for start in (100, second_start_seconds)
    ]
    reader = PyAVReader(concatenate_files(tmp_path / "joined", parts))
    assert [frame.seconds for frame in reader] == pytest.approx(np.arange(24) / 24, abs=1e-3)
    assert not reader.warnings and reader.estimate_length() == 24
    assert [frame.index for frame in reader.read(Selection(0.5, 0.75))] == list(range(12, 18))
    assert [frame.index for frame in reader.sample(2)] == [6, 18]


def test_a_gap_that_a_live_source_waited_for_is_elapsed_time(tmp_path):
    with av.open(encode_video(tmp_path / "a.mkv", [make_bar_image(0)])) as container:
        timeline = Timeline(container, 10, is_live=True)
    arrivals = [(5, 0), (25, 20), (45, 0.1)]  # timestamp, and seconds waited
    assert [timeline.add_frame(*arrival) for arrival in arrivals] == pytest.approx([0, 20, 20.1])


def test_a_short_gap_in_a_transport_stream_is_elapsed_time(tmp_path):
    images = [make_bar_image(0)] * 12
    parts = [encode_video(tmp_path / f"{pts}.ts", images, first_pts=pts) for pts in (24, 96)]
    frames = list(PyAVReader(concatenate_files(tmp_path / "joined.ts", parts)))
    assert frames[12].seconds == pytest.approx(3)


@pytest.mark.parametrize(
    ("size_wh", "bar_side", "pixel_aspect", "expected_wh"),
    [
        ((64, 128), 24, 1, (12, 12)),  # portrait
        ((192, 128), 48, 1, (24, 24)),  # the same aspect ratio
        ((48, 64), 12, 2, (24, 12)),  # the same, with wide pixels
    ],
)
def test_a_change_of_size_never_stretches(tmp_path, size_wh, bar_side, pixel_aspect, expected_wh):
    first = encode_video(tmp_path / "1.ts", [make_bar_image(8)] * 4)
    images = [make_bar_image(8, size_wh, bar_side)] * 4
    second = encode_video(tmp_path / "2.ts", images, sample_aspect_ratio=Fraction(pixel_aspect))
    frames = list(PyAVReader(concatenate_files(tmp_path / "turns.ts", [first, second])))
    assert {frame.image.shape for frame in frames} == {(64, 96, 3)}
    assert [measure_bar_size(frame.image) for frame in frames] == [(24, 24)] * 4 + [expected_wh] * 4


def test_a_source_stored_by_0_2_0_keeps_its_stretching_and_its_stream(tmp_path):
    stored = {"images": [], "frame_rate": 24.0, "as_stored": False, "decoder": "pyav"}
    parts = [
        encode_video(tmp_path / f"{size_wh[0]}.ts", [make_bar_image(8, size_wh)] * 4)
        for size_wh in ((96, 64), (48, 64))
    ]
    path = concatenate_files(tmp_path / "turns.ts", parts)
    assert measure_bar_size(list(Source.from_dict(path, stored).open())[-1].image) == (48, 24)
    path = encode_video(tmp_path / "a.mp4", [make_bar_image(0, (16, 16))], [make_bar_image(0)])
    assert next(iter(Source.from_dict(path, stored).open())).image.shape == (16, 16, 3)
    assert Source.from_dict(path, Source(path).to_dict()) == Source(path)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
def test_previews_are_skipped_and_a_second_camera_is_a_clip(tmp_path, suffix):
    front, rear = load_cat()[:192, :256], load_cat()[200:296, 300:428]
    images = [
        rear[:16, :16],
        cv2.resize(front, (128, 96), interpolation=cv2.INTER_AREA),
        front,
        rear,
    ]
    path = encode_video(tmp_path / f"a{suffix}", *([image] * 3 for image in images))
    sources = find_sources([path], notify=(notes := []).append)
    for source, expected in zip(sources, (front, rear), strict=True):
        assert [cv2.PSNR(frame.image, expected) > 25 for frame in source.open()] == [True] * 3
    assert notes == [f"{path} has 4 video streams: 2 are clips, and 2 skipped as a preview"]


def test_deep_gray_video_is_spread_and_transparent_video_is_composited(tmp_path):
    thermal = np.tile(np.linspace(7000, 7500, 64, dtype=np.uint16), (16, 1))
    formats = {"codec": "ffv1", "source_format": "gray16le", "pix_fmt": "gray16le"}
    [frame] = PyAVReader(encode_video(tmp_path / "a.mkv", [thermal], **formats))
    assert frame.image[0, :, 0] == pytest.approx(np.linspace(0, 255, 64), abs=1.5)
    rgba = np.zeros((16, 16, 4), np.uint8)
    rgba[:8, :, 3] = 255
    formats = {"codec": "png", "source_format": "rgba", "pix_fmt": "rgba"}
    [frame] = PyAVReader(encode_video(tmp_path / "a.mov", [rgba], **formats))
    assert (frame.image[:8] == 0).all() and (frame.image[8:] == 255).all()


def test_the_warning_names_the_damaged_frames(tmp_path):
    images = [load_cat()[:128, 8 * index : 8 * index + 128] for index in range(12)]
    path = encode_video(tmp_path / "a.mp4", images, options={"g": "1"})
    with av.open(path) as container:
        packets = [(packet.pos, packet.size) for packet in container.demux() if packet.size]
    content = bytearray(path.read_bytes())
    for start, size in (packets[3], packets[4], packets[7]):
        content[start + size // 2 : start + size] = bytes(size - size // 2)
    content[packets[10][0] : packets[10][0] + 4] = b"\xff" * 4  # the length of its NAL unit
    path.write_bytes(content)
    reader = PyAVReader(path)
    assert len(list(reader)) == 11
    assert reader.warnings == [
        "damaged frames: 3-4, 7",
        "undecodable frames were skipped near frame 10",
    ]
    list(reader.read(Selection(end=0.25)))
    assert reader.warnings == ["damaged frames: 3-4"]
