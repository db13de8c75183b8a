"""CVAT files against a model of how CVAT decodes a task and imports annotations into it."""

from fractions import Fraction
from xml.etree import ElementTree
from zipfile import ZipFile

import av
import cv2
import numpy as np
import pytest
from footage import iou
from stored import CLASSES, TRACKS

from ovseg_cli.api import ExportOptions, FinishedFrame, Run
from ovseg_cli.core.mask_algebra import encode_frame_mask
from ovseg_cli.core.rejections import RejectionStats
from ovseg_cli.store.output_directory import OutputDirectory
from ovseg_cli.store.track_store import ClipMetadata, TrackStore
from ovseg_cli.video.frames import Selection
from ovseg_cli.video.source import Source

FRAME_COUNT, HIDDEN_FRAMES = 12, range(5, 8)


def draw_frame(index):
    """A white rectangle that moves far enough for each frame to be told apart."""
    image = np.zeros((96, 160, 3), np.uint8)
    image[8:40, 8 * index : 8 * index + 48] = 255 * (index not in HIDDEN_FRAMES)
    return image


def save_video(path, pixel_aspect=1, rotation=0, is_mirrored=False):
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 24, {"crf": "5"}, width=160, height=96)
        stream.codec_context.sample_aspect_ratio = Fraction(pixel_aspect)
        stream.set_display_rotation(rotation, hflip=is_mirrored)
        for index in range(FRAME_COUNT):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(draw_frame(index))))
        container.mux(stream.encode())
    return Source(path)


def label_white_pixels(directory, source, **selection):
    """Store the white pixels of the selected frames, as ovseg decodes them, as track 1."""
    (path := OutputDirectory(directory).store("clip")).parent.mkdir(parents=True)
    fingerprint = {"video": source.digest(), "frames": vars(Selection(**selection))}
    metadata = ClipMetadata("clip", str(source.path), 24, list(CLASSES), fingerprint)
    with TrackStore.create(path, metadata, source) as store:
        reader = source.open()
        for frame in reader.read(Selection(**selection)):
            pixels = frame.image[..., 0] > 127
            size_wh = pixels.shape[::-1]
            masks = (
                [encode_frame_mask(1, np.s_[0:, 0:], pixels, size_wh, 1)] if pixels.any() else []
            )
            tracks = [TRACKS[1]] * len(masks)
            store.add(
                [FinishedFrame(frame.index, frame.seconds, size_wh, 0, masks, tracks, CLASSES)]
            )
        store.finish([], RejectionStats(), reader.frames_met)
    return Run(directory)


def decode_like_cvat(path):
    """The first stream at its stored size, rotated by its angle and never mirrored."""
    with av.open(path) as container:
        frames = container.decode(video=0)
        return [np.rot90(f.to_ndarray(format="rgb24"), f.rotation // 90) for f in frames]


def import_like_cvat(xml, task_frames, names=()):
    """Return the polygon shown on each of the task's frames. A frame that it lacks is an error."""
    root, shown = ElementTree.fromstring(xml), {}
    for shape in root.iterfind("track/polygon"):
        later_frames = task_frames[task_frames.index(int(shape.get("frame"))) :]
        shown |= dict.fromkeys(later_frames, shape.get("outside") == "0" and shape.get("points"))
    for image in root.iterfind("image[polygon]"):
        name = image.get("name")
        frame = names.index(name) if name in names else int(image.get("id"))
        shown[frame] = image.find("polygon").get("points")
    return {frame: points for frame, points in shown.items() if points}


def assert_polygons_fit(shown, images, frames):
    for frame in frames:
        expected = images[frame][..., 0] > 127
        assert (frame in shown) == expected.any()
        if frame in shown:
            points = np.array([pair.split(",") for pair in shown[frame].split(";")], float)
            actual = cv2.fillPoly(np.zeros(expected.shape, np.uint8), [points.astype(np.int32)], 1)
            assert iou(actual > 0, expected) > 0.9


@pytest.mark.parametrize(
    "display",
    [
        {"pixel_aspect": "16/9"},
        {"is_mirrored": True},
        {"rotation": 90},
        {"rotation": 90, "is_mirrored": True, "pixel_aspect": "4/3"},
        {"rotation": 180, "is_mirrored": True},
        {"rotation": 270, "is_mirrored": True},
    ],
)
def test_polygons_are_in_the_pixels_that_cvat_shows(tmp_path, display):
    source = save_video(tmp_path / "clip.mp4", **display)
    label_white_pixels(tmp_path / "out", source).export(["cvat"], ExportOptions(frames=True))
    frames, directory = range(FRAME_COUNT), tmp_path / "out/cvat"
    shown = import_like_cvat((directory / "clip.xml").read_bytes(), frames)
    assert_polygons_fit(shown, decode_like_cvat(source.path), frames)
    assert_polygons_fit(shown, list(map(cv2.imread, sorted(directory.glob("images/*/*")))), frames)


@pytest.mark.parametrize(
    ("selection", "every", "exported"),
    [
        ({"start": 3 / 24}, 1, range(3, 12)),
        ({"every": 3}, 1, range(0, 12, 3)),
        ({"start": 1 / 24, "every": 2}, 2, range(2, 12, 4)),
        ({"end": 4 / 24}, 3, range(0, 4, 3)),
        ({"end": 11 / 24}, 3, range(0, 11, 3)),
    ],
)
def test_a_subset_of_frames_fits_each_kind_of_task(tmp_path, selection, every, exported):
    source, directory = save_video(tmp_path / "clip.mp4"), tmp_path / "out/cvat"
    run = label_white_pixels(tmp_path / "out", source, **selection)
    run.export(["cvat"], ExportOptions(every=every, frames=True))
    xml, images = (directory / "clip.xml").read_bytes(), decode_like_cvat(source.path)
    for task_frames in (range(FRAME_COUNT), range(exported.start, FRAME_COUNT, exported.step)):
        shown = import_like_cvat(xml, task_frames)
        assert_polygons_fit(shown, images, exported)
        assert exported[0] <= min(shown) and max(shown) < exported[-1] + exported.step
    images = list(map(cv2.imread, sorted(directory.glob("images/clip/*"))))
    with ZipFile(directory / "clip.images.zip") as archive:
        shown = import_like_cvat(archive.read("annotations.xml"), range(len(exported)))
    assert_polygons_fit(shown, images, range(len(exported)))


def test_unpadded_file_names_fit_a_task_in_any_order(tmp_path):
    names = [f"{index + 1}.png" for index in range(FRAME_COUNT)]
    (directory := tmp_path / "frames").mkdir()
    for index, name in enumerate(names):
        cv2.imwrite(directory / name, draw_frame(index))
    label_white_pixels(tmp_path / "out", Source(directory, tuple(names))).export(["cvat"])
    xml, frames = (tmp_path / "out/cvat/clip.xml").read_bytes(), range(FRAME_COUNT)
    # In a task made from an archive, the names have a prefix and match nothing.
    for order, prefix in ((names, ""), (sorted(names), ""), (sorted(names), "frames/")):
        shown = import_like_cvat(xml, frames, [prefix + name for name in order])
        assert_polygons_fit(shown, [cv2.imread(directory / name) for name in order], frames)
