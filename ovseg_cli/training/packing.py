"""Building a pack from COCO-format stills and unlabelled clips, with the slow model frozen."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pycocotools import mask as coco

from ovseg_cli.core import rle
from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.geometry import box_ious, resize, size_of
from ovseg_cli.core.masks import SoftMask
from ovseg_cli.core.settings import Preset, Settings
from ovseg_cli.detection.queries import Wanted
from ovseg_cli.models.embedding_cache import embed_names
from ovseg_cli.models.folder import ModelFolder
from ovseg_cli.pipeline.segmenter import Segmenter
from ovseg_cli.tracking.association import solve_assignment
from ovseg_cli.tracking.engine import Engine
from ovseg_cli.training.pack import Item, Pack
from ovseg_cli.video.frames import Frame
from ovseg_cli.video.image_reader import AS_STORED, read_image
from ovseg_cli.video.pyav_reader import PyAVReader
from ovseg_cli.video.writer import write_video

FULL_SIDE, SMALL_SIDE = 640, 336
MIN_AREA = 48
STILL_DETECTOR_SIDE = 512  # under half the time of 768, and only embeddings are kept
WEBP_QUALITY = 62
CLIP_FRAMES = 150
CLIP_OBJECTS = 10
CLIP_RATE = 15  # frames a second at most: neighbours any closer teach little
# A mask of the wrong class still teaches propagation, so the threshold is low.
LABELLING = Settings(preset=Preset.BEST, threshold=0.1)


class Packer:
    def __init__(self, models: ModelFolder, folder: Path, long_side: int = FULL_SIDE) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._models, self._long_side = models, long_side
        self._segmenter = Segmenter("object", LABELLING, models=models)
        self._segmenter.load()
        self._pack = Pack(folder, [], np.empty((0, 512), np.float32), {})
        self._embeddings: list[np.ndarray] = []

    def add_still(self, path: Path, objects: Sequence[tuple[str, Any]]) -> None:
        """`objects` are (label, compressed RLE)."""
        image = read_image(path, AS_STORED)
        if any(tuple(shape["size"]) != image.shape[:2] for _, shape in objects):
            raise OvsegError(f"{path} is not the size of its masks")
        masks = [np.ascontiguousarray(coco.decode(shape)) for _, shape in objects]
        image = self._shrink(image)
        masks = [resize(255 * mask, size_of(image)) > 127 for mask in masks]
        kept = [number for number, mask in enumerate(masks) if mask.sum() >= MIN_AREA][:255]
        if not kept:
            return
        boxes = np.array([SoftMask.from_binary(masks[number]).box() for number in kept])
        proposals = self._segmenter.detector_network.propose(image, STILL_DETECTOR_SIDE)
        overlaps = box_ious(boxes, proposals.boxes)
        embeddings = np.zeros((len(kept), 512), np.float32)
        for truth, patch in solve_assignment(overlaps).items():
            embeddings[truth] = proposals.embeddings[patch] * (overlaps[truth, patch] > 0.3)
        labels = [objects[number][0] for number in kept]
        item = self._add(path, 1, labels, embeddings, _stack([masks[n] for n in kept])[None])
        options = [cv2.IMWRITE_WEBP_QUALITY, WEBP_QUALITY]
        encoded = cv2.imencode(".webp", image[..., ::-1], options)[1]
        encoded.tofile(self._pack.folder / item.image_file)

    def add_clip(self, path: Path, names: Sequence[str], *, first_frame_only: bool) -> None:
        """A long video becomes several clips. `first_frame_only` leaves work for the teacher."""
        reader = PyAVReader(path)
        stride = max(1, round(reader.frame_rate / CLIP_RATE))
        segmenter = self._segmenter.asking(Wanted.gather(names))
        chosen = (replace(f, image=self._shrink(f.image)) for f in islice(reader, 0, None, stride))
        while len(frames := list(islice(chosen, CLIP_FRAMES))) > 1:
            engine = segmenter.new_engine()
            labels, embeddings, masks = _label(engine, frames[:1] if first_frame_only else frames)
            if labels:
                item = self._add(path, len(frames), labels, np.stack(embeddings), masks)
                target = self._pack.folder / item.image_file
                frames = [replace(f, seconds=f.seconds - frames[0].seconds) for f in frames]
                write_video(target, frames, reader.frame_rate / stride, 25, {"preset": "medium"})

    def finish(self) -> Pack:
        if not self._pack.items:
            raise OvsegError("nothing to train on: no object was labelled or found")
        labels = sorted({label for item in self._pack.items for label in item.labels})
        self._pack.texts = dict(zip(labels, embed_names(self._models, labels), strict=True))
        self._pack.embeddings = np.stack(self._embeddings)
        self._pack.save()
        return self._pack

    def _shrink(self, image: np.ndarray) -> np.ndarray:
        scale = min(1, self._long_side / max(image.shape[:2]))
        width, height = (2 * max(1, round(side * scale / 2)) for side in size_of(image))
        return resize(image, (width, height))

    def _add(
        self, path: Path, frames: int, labels: list[str], embeddings: np.ndarray, masks: np.ndarray
    ) -> Item:
        key = f"{len(self._pack.items):06d}"
        item = Item(key, path.name, frames, masks.shape[1], labels, len(self._embeddings))
        self._pack.items.append(item)
        self._embeddings.extend(embeddings)
        self._pack.write_masks(item, masks)
        return item


def _label(
    engine: Engine, frames: Sequence[Frame]
) -> tuple[list[str], list[np.ndarray], np.ndarray]:
    """The best tracks' labels, embeddings and index masks."""
    results, embeddings, by_tracklet = [], dict[int, np.ndarray](), dict[int, np.ndarray]()
    for frame in [*frames, None]:
        results += engine.step(frame) if frame else engine.flush()
        by_tracklet |= {n: each.embedding for n, each in engine.tracker.state.tracklets.items()}
        embeddings |= {track.id: by_tracklet[n] for n, track in engine.linker.tracks.items()}
    tracks = {track.id: track for result in results for track in result.tracks}
    best = sorted(tracks, key=lambda track_id: -tracks[track_id].score)[:CLIP_OBJECTS]
    indices = np.zeros((len(frames), *frames[0].image.shape[:2]), np.uint8)
    for canvas, result in zip(indices, results, strict=True):
        for mask in result.masks:
            if mask.track_id in best:
                pixels = rle.decode(mask.runs, mask.box, canvas.shape[0])
                canvas[mask.region][pixels] = best.index(mask.track_id) + 1
    return [tracks[n].label for n in best], [embeddings[n] for n in best], indices


def _stack(masks: Sequence[np.ndarray]) -> np.ndarray:
    """Binary masks to one index mask, the smaller object in front."""
    indices = np.zeros(masks[0].shape, np.uint8)
    for number in np.argsort([-int(mask.sum()) for mask in masks]):
        indices[masks[number]] = number + 1
    return indices
