"""The packed training set: images, masks and the slow model's outputs, in one folder.

Reading one needs only NumPy and OpenCV, so training can move to a machine without the models.
"""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import cv2
import numpy as np

from ovseg_cli.core.atomic import write_atomically
from ovseg_cli.core.errors import OvsegError

VERSION = 1


@dataclass(frozen=True)
class Item:
    """A still or a clip. In its masks, pixel value k is the k-th object, counted from 1."""

    key: str  # the stem of its files
    source: str  # the name that it had outside the pack
    frames: int
    height: int
    labels: list[str]
    first_embedding: int

    @property
    def is_clip(self) -> bool:
        return self.frames > 1

    @property
    def image_file(self) -> str:
        return f"{self.key}.mp4" if self.is_clip else f"{self.key}.webp"


@dataclass
class Pack:
    folder: Path
    items: list[Item]
    embeddings: np.ndarray  # (objects, 512) from the detector; zero where it found nothing
    texts: dict[str, np.ndarray]  # by label

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / "index.json").is_file()  # it is written last

    @classmethod
    def load(cls, folder: Path) -> Pack:
        if not cls.exists(folder):
            raise OvsegError(f"{folder} is not a finished pack")
        index = json.loads((folder / "index.json").read_bytes())
        if index["version"] != VERSION:
            raise OvsegError(f"{folder} is a pack of version {index['version']}, not {VERSION}")
        with np.load(folder / "vectors.npz") as vectors:
            embeddings = vectors["embeddings"].astype(np.float32)
            texts = dict(zip(index["labels"], vectors["texts"], strict=True))
        embeddings /= np.maximum(np.linalg.norm(embeddings, axis=1, keepdims=True), 1)
        return cls(folder, [Item(**item) for item in index["items"]], embeddings, texts)

    def save(self) -> None:
        # Only an embedding's direction matters, so a byte a number is enough.
        peaks = np.maximum(np.abs(self.embeddings).max(1, keepdims=True), 1e-6)
        embeddings = np.round(127 * self.embeddings / peaks).astype(np.int8)
        texts = np.stack(list(self.texts.values()))
        np.savez_compressed(self.folder / "vectors.npz", embeddings=embeddings, texts=texts)
        items = [asdict(item) for item in self.items]
        index = {"version": VERSION, "labels": list(self.texts), "items": items}
        with write_atomically(self.folder / "index.json") as partial:
            partial.write_text(json.dumps(index), encoding="utf-8")

    def read_images(self, item: Item) -> np.ndarray:
        """(frames, H, W, 3) RGB."""
        path = self.folder / item.image_file
        if not item.is_clip:
            return _decode(path, cv2.IMREAD_COLOR_RGB)[None]
        video = cv2.VideoCapture(str(path))
        return np.stack([video.read()[1][..., ::-1] for _ in range(item.frames)])

    def read_masks(self, item: Item) -> np.ndarray:
        """(labelled frames, H, W). A clip that waits for the teacher has only its first."""
        strip = _decode(self.folder / f"{item.key}.png", cv2.IMREAD_GRAYSCALE)
        return strip.reshape(-1, item.height, strip.shape[1])

    def write_masks(self, item: Item, masks: np.ndarray) -> None:
        options = [cv2.IMWRITE_PNG_COMPRESSION, 6]
        with write_atomically(self.folder / f"{item.key}.png") as partial:
            cv2.imencode(".png", np.concatenate(masks), options)[1].tofile(partial)

    def vectors(self, item: Item, number: int) -> tuple[np.ndarray, np.ndarray]:
        """The detector's and the text encoder's embeddings of the object with this pixel value."""
        label = item.labels[number - 1]
        return self.embeddings[item.first_embedding + number - 1], self.texts[label]


def _decode(path: Path, flags: int) -> np.ndarray:
    image = cv2.imdecode(np.fromfile(path, np.uint8), flags)
    if image is None:
        raise OvsegError(f"{path} is damaged")
    return image
