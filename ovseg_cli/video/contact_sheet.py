"""Several titled pictures on one sheet."""

import math
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from ovseg_cli.core.atomic import write_atomically
from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.geometry import resize, size_of
from ovseg_cli.video.drawing import FONT
from ovseg_cli.video.sheet_signature import is_unmodified_sheet, sign_sheet

TILE_SIDE, TITLE_HEIGHT, GAP = 640, 24, 6
PAPER, INK = 20, (235, 235, 235)


def check_target(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise OvsegError(f"the contact sheet {path} must end in .png or .jpg")
    if path.exists() and not is_unmodified_sheet(path):
        raise OvsegError(
            f"{path} exists and is not an unmodified contact sheet: choose another --out"
        )


def tile(image: np.ndarray, title: str) -> np.ndarray:
    width, height = (max(1, side * TILE_SIDE // max(size_of(image))) for side in size_of(image))
    bar = np.full((TITLE_HEIGHT, width, 3), PAPER, np.uint8)
    cv2.putText(bar, title.encode(errors="replace").decode(), (2, TITLE_HEIGHT - 7), INK, FONT, 14)
    return np.vstack([bar, resize(image, (width, height))])


def write(path: Path, tiles: Sequence[np.ndarray]) -> None:
    width, height = np.max([size_of(picture) for picture in tiles], axis=0) + GAP
    columns = math.ceil(math.sqrt(len(tiles)))
    sheet = np.full((math.ceil(len(tiles) / columns) * height, columns * width, 3), PAPER, np.uint8)
    for number, picture in enumerate(tiles):
        top, left = number // columns * height, number % columns * width + GAP // 2
        sheet[top : top + picture.shape[0], left : left + picture.shape[1]] = picture
    path.parent.mkdir(parents=True, exist_ok=True)
    encoded = cv2.imencode(path.suffix, sheet[..., ::-1])[1].tobytes()
    with write_atomically(path) as partial:
        partial.write_bytes(sign_sheet(encoded))
        check_target(path)  # again, since labelling the tiles took time
