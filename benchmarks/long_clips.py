"""Clips for timing: cats that come and go, a crowd of them, and a still camera."""

from itertools import count, islice

import cv2
import numpy as np
from skimage import data

from ovseg_cli.video.frames import Frame
from ovseg_cli.video.writer import write_video

RATE, SD = 24, (854, 480)
ASTRONAUT = [225, 15, 280, 35, 298, 90, 275, 165, 305, 220, 355, 265, 370, 340, 365, 511, 40, 511]
ASTRONAUT += [20, 400, 30, 290, 80, 235, 135, 205, 170, 165, 150, 100, 170, 40]


def save(path, images, length):
    frames = (Frame(n, n / RATE, image) for n, image in enumerate(islice(images, length)))
    write_video(path, frames, RATE)
    return path


def _lawn(size_wh):
    grass = cv2.GaussianBlur(cv2.resize(data.grass(), size_wh), (0, 0), size_wh[0] / 400)
    return (grass[..., None] * [0.45, 0.8, 0.35]).astype(np.uint8)


def _place(image, photo, left, top):
    start, end = max(0, -left), min(photo.shape[1], image.shape[1] - left)
    if start < end:
        image[top : top + len(photo), left + start : left + end] = photo[:, start:end]


def _cat(width):
    return cv2.resize(data.chelsea(), (width, width * 2 // 3), interpolation=cv2.INTER_AREA)


def passing(size_wh=SD):
    """Two lanes, in each of which a cat of a new colour passes every few seconds."""
    lawn, (width, height) = _lawn(size_wh), size_wh
    cat = _cat(round(width * 0.3))
    for time in count():
        image = np.roll(lawn, time * width // 427, axis=1)
        for lane, period in enumerate((130, 170)):
            lap, moment = divmod(time + 40, period)
            tint = np.random.default_rng([lane, lap]).uniform(0.75, 1.15, 3)
            left = round(width * (moment / 80 - 0.3))
            _place(
                image, cv2.transform(cat, np.diag(tint)), left, height // 25 + lane * height // 2
            )
        yield image


def swaying(objects, size_wh=SD):
    """Up to 20 people of one size, on a grid of 5 by 4."""
    lawn, (width, height) = _lawn(size_wh), size_wh
    side = round(height * 0.22)
    outline = cv2.fillPoly(np.zeros((512, 512), np.uint8), [np.reshape(ASTRONAUT, (-1, 2))], 255)
    person, cover = (
        cv2.resize(picture[:, 20:380], (side * 7 // 10, side), interpolation=cv2.INTER_AREA)
        for picture in (data.astronaut(), outline)
    )
    for time in count():
        image = np.roll(lawn, time * width // 427, axis=1)
        for number in range(objects):
            left = round(width * (number % 5 + 0.3 + 0.2 * np.sin(time / 9 + number)) / 5)
            place = image[number // 5 * height // 4 + height // 80 :, left:][
                :side, : cover.shape[1]
            ]
            place[cover > 127] = person[cover > 127]
        yield image


def still(size_wh=SD):
    """Two cats, and a sensor's noise."""
    image, rng = next(islice(passing(size_wh), 20, None)), np.random.default_rng(0)
    noises = [rng.normal(0, 3, image.shape).astype(np.int16) for _ in range(7)]
    return ((image + noises[time % 7]).clip(0, 255).astype(np.uint8) for time in count())
