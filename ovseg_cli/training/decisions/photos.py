"""Exhaustively labelled photos, and mosaics of them in which objects are small and many."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from pycocotools import mask as coco

from ovseg_cli.core.geometry import box_areas, crop, from_window, resize, size_of, to_window
from ovseg_cli.core.json_input import compressed_mask, read_json
from ovseg_cli.video.image_reader import AS_STORED, read_image

MIN_VISIBLE_FRACTION = 0.4
CUTOUT_SIDE = 32
MOSAIC_SIZE_WH = 960, 540
MOSAIC_GRIDS = ((1, 1), (2, 1), (2, 2), (3, 2), (3, 3), (4, 3))


@dataclass(frozen=True)
class LabelledImage:
    image: np.ndarray
    boxes: np.ndarray  # (N, 4), in fractions of the image
    labels: np.ndarray  # (N,) class names
    is_ignored: np.ndarray  # (N,): a crowd region, or an object that is mostly cropped away
    instances: np.ndarray  # (H, W) uint16: 0, or one more than an index of `boxes`


@dataclass(frozen=True)
class Cutout:
    label: str
    image: np.ndarray  # its box
    mask: np.ndarray  # booleans


class PhotoSet:
    """The images of a COCO file whose `exhaustive` field is true or absent."""

    def __init__(self, directory: Path) -> None:
        document = read_json(directory / "instances.json")
        self._directory = directory / "images"
        self._images = [image for image in document["images"] if image.get("exhaustive", True)]
        names = {category["id"]: category["name"] for category in document["categories"]}
        self._annotations = defaultdict(list)
        for entry in document["annotations"]:
            row = (
                entry["bbox"],
                names[entry["category_id"]],
                bool(entry["iscrowd"]),
                entry["segmentation"],
            )
            self._annotations[entry["image_id"]].append(row)
        self._indices_by_class = defaultdict(list)  # an index for each instance
        for index, image in enumerate(self._images):
            for _, name, *_ in self._annotations[image["id"]]:
                self._indices_by_class[name].append(index)
        self.class_names = sorted(self._indices_by_class)

    def __len__(self) -> int:
        return len(self._images)

    def load_photo(self, index: int) -> LabelledImage:
        entry = self._images[index]
        image = read_image(self._directory / entry["file_name"], AS_STORED)
        rows = self._annotations[entry["id"]]
        starts, sizes = np.reshape([row[0] for row in rows], (-1, 2, 2)).transpose(1, 0, 2)
        boxes = np.hstack([starts, starts + sizes]) / np.tile(size_of(image), 2)
        labels, is_crowd = [row[1] for row in rows], [row[2] for row in rows]
        instances = np.zeros(image.shape[:2], np.uint16)
        for row in np.argsort(-box_areas(boxes)):  # the smaller in front
            instances[coco.decode(compressed_mask(rows[row][3], *instances.shape)) > 0] = row + 1
        return LabelledImage(
            image, boxes, np.array(labels, str), np.array(is_crowd, bool), instances
        )

    def load_cutouts(self) -> list[Cutout]:
        """Every object of a useful size, reduced to `CUTOUT_SIDE` square."""
        cutouts, size_wh = [], (CUTOUT_SIDE, CUTOUT_SIDE)
        for index, entry in enumerate(self._images):
            photo, rows = self.load_photo(index), self._annotations[entry["id"]]
            for box, (xywh, name, is_crowd, shape) in zip(photo.boxes, rows, strict=True):
                if not is_crowd and min(xywh[2:]) >= CUTOUT_SIDE / 2:
                    pixels = coco.decode(compressed_mask(shape, *photo.image.shape[:2]))
                    layers = photo.image, 255 * np.ascontiguousarray(pixels)
                    image, mask = (resize(crop(layer, box)[0], size_wh) for layer in layers)
                    cutouts.append(Cutout(name, image, mask > 127))
        return cutouts

    def make_sample(self, index: int) -> LabelledImage:
        """The photos themselves, and from `len(self)` on, seeded mosaics."""
        return self.load_photo(index) if index < len(self) else self.make_mosaic(index)

    def make_mosaic(self, seed: int) -> LabelledImage:
        """Photos that share a class, degraded as video is. Common classes are drawn more often."""
        rng = np.random.default_rng(seed)
        weights = np.array([len(self._indices_by_class[n]) for n in self.class_names]) ** 0.8
        pool = self._indices_by_class[rng.choice(self.class_names, p=weights / weights.sum())]
        columns, rows = MOSAIC_GRIDS[rng.integers(len(MOSAIC_GRIDS))]
        photos = [self.load_photo(index) for index in rng.choice(pool, columns * rows)]
        return _compose_grid(photos, columns, rng)


def _compose_grid(
    photos: Sequence[LabelledImage], columns: int, rng: np.random.Generator
) -> LabelledImage:
    grid = np.array([columns, len(photos) // columns])
    width, height = (MOSAIC_SIZE_WH // grid).tolist()
    cells, is_ignored, boxes = [], [], list[np.ndarray]()
    instances = np.zeros((height * grid[1], width * columns), np.uint16)
    for index, photo in enumerate(photos):
        extent = np.divide((width, height), size_of(photo.image))
        extent *= rng.uniform(0.8, 1) / extent.max()
        start = rng.uniform(0, 1 - extent)
        pixels, window = crop(photo.image, np.hstack([start, start + extent]))
        cells.append(resize(pixels, (width, height), cv2.INTER_LANCZOS4))
        unclipped = to_window(photo.boxes, window)
        visible = box_areas(unclipped.clip(0, 1)) / np.maximum(box_areas(unclipped), 1e-9)
        corner = np.array([index % columns, index // columns])
        cell_window = np.hstack([corner / grid, (corner + 1) / grid])
        own = _resize_instances(
            crop(photo.instances, np.hstack([start, start + extent]))[0], (width, height)
        )
        instances[corner[1] * height :, corner[0] * width :][:height, :width] = own + (
            own > 0
        ) * sum(len(each) for each in boxes)
        boxes.append(from_window(unclipped.clip(0, 1), cell_window))
        is_ignored.append(photo.is_ignored | (visible < MIN_VISIBLE_FRACTION))
    image = np.vstack([np.hstack(cells[n : n + columns]) for n in range(0, len(cells), columns)])
    scale = rng.uniform(0.5, 1)
    image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(25, 90))])[1]
    decoded = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
    labels, instances = (
        np.hstack([photo.labels for photo in photos]),
        _resize_instances(instances, size_of(decoded)),
    )
    return LabelledImage(decoded, np.vstack(boxes), labels, np.hstack(is_ignored), instances)


def _resize_instances(instances: np.ndarray, size_wh: tuple[int, int]) -> np.ndarray:
    return cv2.resize(instances, size_wh, interpolation=cv2.INTER_NEAREST_EXACT)
