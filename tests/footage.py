"""Clips with known masks, composed from scikit-image's CC0 and public-domain photos."""

from functools import cache

import cv2
import numpy as np
from skimage import data
from stories import Actor, Props

from ovseg_cli.core import rle
from ovseg_cli.video.frames import Frame
from ovseg_cli.video.writer import write_video

WIDTH, HEIGHT, RATE = 512, 288, 24
load_cat, load_grass = cache(data.chelsea), cache(data.grass)  # do not modify their results


def backdrop(index):
    """Drifting grass, in which there is nothing to find."""
    grass = np.roll(load_grass(), 2 * index, axis=1)[:HEIGHT, :WIDTH]
    return (grass[..., None] * [0.45, 0.8, 0.35]).astype(np.uint8)


def paste(image, photo, centre_x, radii):
    """Put an oval of `photo` on `image`, and return the oval's mask."""
    across, down = radii
    shift = np.float32([[1, 0, centre_x - across], [0, 1, HEIGHT // 2 - down]])
    small = cv2.resize(photo, (2 * across, 2 * down), interpolation=cv2.INTER_AREA)
    layer = cv2.warpAffine(small, shift, (WIDTH, HEIGHT))
    blank = np.zeros((HEIGHT, WIDTH), np.uint8)
    mask = cv2.ellipse(blank, (centre_x, HEIGHT // 2), (across - 1, down - 1), 0, 0, 360, 1, -1) > 0
    image[mask] = layer[mask]
    return mask


def cat_walk(places):
    """Frames and true masks of a cat's face at each of these x positions."""
    frames, masks = [], []
    for index, place in enumerate(places):
        image = backdrop(index)
        masks.append(paste(image, load_cat(), place, (114, 76)))
        frames.append(Frame(index, index / RATE, image))
    return frames, masks


def still(photo, indices):
    image = cv2.resize(photo, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)
    return [Frame(index, index / RATE, image.copy()) for index in indices]


def save(path, frames):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_video(path, frames, RATE, crf=18)
    return path


def pixels(mask, size_wh=(WIDTH, HEIGHT)):
    canvas = np.zeros(size_wh[::-1], bool)
    canvas[mask.region] = rle.decode(mask.runs, mask.box, size_wh[1])
    return canvas


def iou(first, second):
    return np.count_nonzero(first & second) / max(np.count_nonzero(first | second), 1)


def cut_out(label, photo):
    """An oval of the photo, as an actor."""
    height, width = photo.shape[:2]
    blank, middle = np.zeros((height, width), np.uint8), (width // 2, height // 2)
    return Actor(
        label,
        np.ascontiguousarray(photo),
        cv2.ellipse(blank, middle, middle, 0, 0, 360, 1, -1),
        max(height, width),
    )


def cat_props():
    """A ginger cat and a grey one, grass and gravel, and a brick wall."""
    ginger = cv2.resize(data.chelsea(), (210, 140), interpolation=cv2.INTER_AREA)
    grey = (ginger[:, ::-1, :1] * [0.8, 0.8, 0.85]).astype(np.uint8)
    grounds = (
        (texture[..., None] * tint).astype(np.uint8)
        for texture, tint in (
            (data.grass(), [0.45, 0.8, 0.35]),
            (data.gravel(), [0.6, 0.7, 1]),
            (data.brick(), [1, 0.5, 0.4]),
        )
    )
    grass, gravel, bricks = grounds
    return Props([cut_out("cat", ginger), cut_out("cat", grey)], [grass, gravel], bricks)


def brick_walk(places):
    """An object that the detector has no name for."""
    frames = [Frame(n, n / RATE, backdrop(n)) for n in range(len(places))]
    bricks = (data.brick()[:200, :200, None] * [1, 0.5, 0.4]).astype(np.uint8)
    radii = [(40 + round(15 * np.sin(n / 2)), 50) for n in range(len(places))]
    masks = [paste(f.image, bricks, x, r) for f, x, r in zip(frames, places, radii, strict=True)]
    return frames, masks
