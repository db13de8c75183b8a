"""Make `cat-and-coffee.mp4`: a camera move across two CC0 photos that scikit-image ships."""

from pathlib import Path

import cv2
import numpy as np
from skimage import data

from ovseg_cli.video.frames import Frame
from ovseg_cli.video.writer import write_video

SIZE_WH, FRAMES, RATE = (640, 360), 72, 24


def frames():
    wall = np.full((480, 1180, 3), 232, np.uint8)
    wall[90:390, 40:491] = data.chelsea()
    wall[40:440, 540:1140] = data.coffee()
    for index in range(FRAMES):
        progress = (1 - np.cos(np.pi * index / (FRAMES - 1))) / 2
        centre = np.array([490 + 340 * progress, 240])
        camera = cv2.getRotationMatrix2D(
            tuple(centre), 4 * np.sin(np.pi * progress), 0.62 + 0.3 * progress
        )
        camera[:, 2] += np.array(SIZE_WH) / 2 - centre
        image = cv2.warpAffine(wall, camera, SIZE_WH, borderMode=cv2.BORDER_REPLICATE)
        yield Frame(index, index / RATE, image)


if __name__ == "__main__":
    write_video(Path(__file__).with_name("cat-and-coffee.mp4"), frames(), RATE, 23, "slow")
