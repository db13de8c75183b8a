"""The real network on objects that are tiny, quick or occluded, and a file of version 1."""

import lzma
from pathlib import Path

import cv2
import footage
import numpy as np
import pytest
from skimage import data

from ovseg_cli.core.geometry import size_of
from ovseg_cli.core.masks import SoftMask
from ovseg_cli.core.settings import Propagation, Settings
from ovseg_cli.models.aggregator import Aggregator
from ovseg_cli.models.manifest import BUNDLED_AGGREGATOR
from ovseg_cli.tracking.propagation import PropagationSeed
from ovseg_cli.tracking.propagators import make_propagator
from ovseg_cli.tracking.working_frame import WorkingFrame

NO_EMBEDDING = np.zeros(512, np.float32)
VERSION_1_FILE = Path(__file__).parent / "released/0.2.0/aggregator.onnx.xz"


def propagate(models, images, mask, path=BUNDLED_AGGREGATOR, mode=Propagation.AGGREGATOR):
    propagator = make_propagator(Settings(propagation=mode), lambda: Aggregator(path, models))
    working, results = WorkingFrame.from_image(images[0], None), []
    seed = PropagationSeed(SoftMask.from_binary(mask), NO_EMBEDDING, NO_EMBEDDING)
    memories = propagator.initialize_memory(working, [seed])
    for image in images[1:]:
        working = WorkingFrame.from_image(image, working.thumbnail)
        results += propagator.propagate_masks(working, memories)
        memories = [results[-1].memory]
    return results


def compute_ious(results, truth):
    pairs = zip(results, truth[1:], strict=True)
    return [footage.iou(result.mask.draw(size_of(mask)) > 0, mask) for result, mask in pairs]


def film_disk(radius, step, frame_count, wall=np.s_[:0]):
    """A textured disk crosses a 720p photo, and passes behind the columns `wall`."""
    background = cv2.resize(data.rocket(), (1280, 720))
    texture, images, truth = cv2.resize(data.chelsea(), (2 * radius + 1,) * 2), [], []
    disk = cv2.circle(np.zeros(texture.shape[:2], np.uint8), (radius, radius), radius, 1, -1) > 0
    for left in range(60, 60 + step * frame_count, step):
        image, mask = background.copy(), np.zeros((720, 1280), bool)
        mask[200 : 200 + len(disk), left : left + len(disk)] = disk
        image[mask] = texture[disk]
        image[:, wall], mask[:, wall] = background[:, wall] // 2, False
        images.append(image)
        truth.append(mask)
    return images, truth


def test_a_tiny_object_is_followed_at_its_own_width_a_frame(models):
    images, truth = film_disk(radius=6, step=12, frame_count=16)
    assert min(compute_ious(propagate(models, images, truth[0]), truth)) > 0.6


def test_an_occluded_object_has_no_mask_and_is_found_again(models):
    images, truth = film_disk(radius=14, step=10, frame_count=24, wall=np.s_[160:230])
    results = propagate(models, images, truth[0])
    hidden = [result for result, mask in zip(results, truth[1:], strict=True) if not mask.any()]
    assert len(hidden) >= 4 and all(result.mask.is_empty for result in hidden)
    assert results[-1].visibility > 0.9 and compute_ious(results[-1:], truth[-2:])[0] > 0.7


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(("mode", "min_iou"), [("aggregator", 0.9), ("kernels", 0.6)])
def test_files_of_both_versions_run_in_both_modes(models, tmp_path, version, mode, min_iou):
    path = BUNDLED_AGGREGATOR
    if version == 1:
        (path := tmp_path / "old.onnx").write_bytes(lzma.decompress(VERSION_1_FILE.read_bytes()))
    frames, truth = footage.cat_walk([150, 160, 170])
    results = propagate(models, [f.image for f in frames], truth[0], path, Propagation(mode))
    assert min(compute_ious(results, truth)) > min_iou


@pytest.mark.parametrize("window", [(0.5, 0.5, 0.52, 0.54), (0.1, 0, 0.4, 0.9), (0, 0, 1, 1)])
def test_a_crop_shows_its_window_at_any_scale(window):
    source = cv2.resize(data.coffee(), (2000, 1000))
    left, top, right, bottom = (np.array(window) * [2000, 1000, 2000, 1000]).astype(int)
    expected = cv2.resize(source[top:bottom, left:right], (40, 40), interpolation=cv2.INTER_AREA)
    actual = WorkingFrame.from_image(source, None).crop_window(np.array(window), 40)
    assert cv2.absdiff(actual, expected).mean() < 3
