"""Quick random access to a pack's images."""

import tempfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.training.pack import Item, Pack

VALIDATION_MODULUS = 10


def is_validation_item(item: Item) -> bool:
    """By name, so that an item stays on its side when the pack grows."""
    return zlib.crc32(item.source.encode()) % VALIDATION_MODULUS == 0


class PackReader:
    """Clips are decoded once to temporary files, which loader processes share."""

    def __init__(self, pack: Pack) -> None:
        self.pack = pack
        self._scratch = tempfile.TemporaryDirectory(prefix="ovseg-clips-")
        self._folder = Path(self._scratch.name)
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(self._unpack, [item for item in pack.items if item.is_clip]))

    def __getstate__(self) -> dict[str, object]:
        return {"pack": self.pack, "_folder": self._folder}  # only the parent may clean up

    def read(self, item: Item) -> tuple[np.ndarray, np.ndarray]:
        """Images (T, H, W, 3) and index masks (T, H, W)."""
        if not item.is_clip:
            return self.pack.read_images(item), self.pack.read_masks(item)
        images, masks = (np.load(path, mmap_mode="r") for path in self._paths(item))
        return images, masks

    def _paths(self, item: Item) -> tuple[Path, Path]:
        return self._folder / f"{item.key}.npy", self._folder / f"{item.key}-masks.npy"

    def _unpack(self, item: Item) -> None:
        masks = self.pack.read_masks(item)
        if len(masks) < item.frames:
            raise OvsegError(
                f"{item.source} is labelled on its first frame only: "
                f"run `python -m ovseg_cli.training.teacher {self.pack.folder}`"
            )
        for path, array in zip(
            self._paths(item), (self.pack.read_images(item), masks), strict=True
        ):
            np.save(path, np.ascontiguousarray(array))
