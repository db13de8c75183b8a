"""Reading other tools' annotation files."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as coco

from ovseg_cli.core.errors import OvsegError

Json = dict[str, Any]


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise OvsegError(f"{path} is not JSON: {error}") from error


@contextmanager
def explaining(path: Path, kind: str = "YouTube-VIS or BURST") -> Iterator[None]:
    """Turn the errors of reading a wrongly shaped document into one line."""
    try:
        yield
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise OvsegError(f"{path} is not a {kind} file: {cause}") from error


def class_name(category: Json) -> str:
    if not isinstance(name := category["name"], str) or not name.strip():
        raise ValueError(f"category {category['id']} has no name")
    return name


def compressed_mask(shape: Any, height: int, width: int) -> Json:
    """Polygons or either form of RLE, as compressed RLE. An RLE keeps the size that it states."""
    if isinstance(shape, list):
        polygons = [np.array(polygon, float) for polygon in shape]
        if not all(len(points) >= 6 and np.isfinite(points).all() for points in polygons):
            raise ValueError("a polygon is not three or more points")
        shape = coco.merge(coco.frPyObjects([p.tolist() for p in polygons], height, width))
    elif isinstance(shape["counts"], list):
        shape = coco.frPyObjects(shape, *shape["size"])
    counts = shape["counts"]
    return {
        "size": list(shape["size"]),
        "counts": counts if isinstance(counts, str) else counts.decode(),
    }
