"""Pictures outlined by the published masker at its full 1024×1024."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from transformers import Sam2Model

from ovseg_cli.core.atomic import write_atomically
from ovseg_cli.core.geometry import box_areas, box_ious
from ovseg_cli.core.masks import WHOLE_FRAME, SoftMask, mask_ious
from ovseg_cli.detection.taxonomy import load_background_vocabulary
from ovseg_cli.models.detector import DetectorNetwork
from ovseg_cli.models.embedding_cache import embed_names
from ovseg_cli.models.folder import ModelFolder
from ovseg_cli.models.masker import Candidates, Prompt, decoder_inputs
from ovseg_cli.tracking.mask_selection import RankedMaskCandidates, ScoredMask, remove_small_regions
from ovseg_cli.training.published import load_published
from ovseg_cli.training.slow.layers import standardise
from ovseg_cli.training.slow.sam_decoder import DecoderGraph
from ovseg_cli.training.slow.sam_encoder import DEVIATION, MEAN

SIDE, CELLS = 1024, 256
MAX_KNOWN, MAX_OBJECTS = 8, 12
LEAST_PIXELS, LEAST_SCORE, LEAST_BOX_AREA, SAME_BOX_IOU = 100, 0.1, 0.001, 0.6
LEAST_QUALITY, LEAST_IOU = 0.6, 0.65


@dataclass(frozen=True)
class Lesson:
    image: np.ndarray
    logits: np.ndarray  # (objects, 256, 256) over the whole picture
    qualities: np.ndarray

    def save(self, path: Path) -> None:
        with write_atomically(path) as partial, partial.open("wb") as file:
            np.savez(file, **vars(self))

    @classmethod
    def load(cls, path: Path) -> Lesson:
        return cls(**np.load(path))


class Teacher:
    def __init__(self, models: ModelFolder) -> None:
        self._model = load_published(Sam2Model, "sam")
        self._decoder = DecoderGraph(self._model)
        self._texts = embed_names(models, list(load_background_vocabulary()))
        self._detector = DetectorNetwork(models.open("detector"))

    @torch.no_grad()
    def outline(self, image: np.ndarray, known: Sequence[np.ndarray]) -> Lesson:
        """`known` masks only choose among its readings: drawn as polygons, they are too coarse."""
        known = [mask for mask in known if mask.sum() > LEAST_PIXELS][:MAX_KNOWN]
        boxes = self._with_detected(image, [SoftMask.from_binary(mask).box() for mask in known])
        pixels = standardise(torch.tensor(cv2.resize(image, (SIDE, SIDE))), MEAN, DEVIATION)
        with torch.autocast("cpu", torch.bfloat16):
            fine, middle, coarse = self._model.get_image_embeddings(pixels)
        maps = {"coarse": coarse.permute(0, 2, 3, 1), "middle": middle, "fine": fine}
        arrays = {name: cells.float().numpy() for name, cells in maps.items()}
        outlines = []
        for number, box in enumerate(boxes):
            feed = decoder_inputs(arrays, [Prompt(box)])[0]
            feed["region"] = np.array([0, 0, SIDE // 16, SIDE // 16])
            logits, qualities = self._decoder(*map(torch.from_numpy, feed.values()))
            found = Candidates(logits[0].numpy(), qualities[0].numpy(), WHOLE_FRAME)
            outline = _nearest(found, known[number]) if number < len(known) else _best(found, box)
            outlines += [outline] if outline else []
        kept = np.array([outline.mask.logits for outline in outlines], np.float16)
        return Lesson(image, kept, np.array([outline.predicted_iou for outline in outlines]))

    def _with_detected(self, image: np.ndarray, boxes: list[np.ndarray]) -> list[np.ndarray]:
        proposals = self._detector.propose(image)
        scores = proposals.compute_scores(self._texts).max(1)
        for row in np.argsort(-scores)[: np.count_nonzero(scores >= LEAST_SCORE)]:
            box = proposals.boxes[row]
            is_new = (box_ious(box[None], np.reshape(boxes, (-1, 4))) < SAME_BOX_IOU).all()
            if is_new and box_areas(box) > LEAST_BOX_AREA and len(boxes) < MAX_OBJECTS:
                boxes = [*boxes, box]
        return boxes


def _nearest(found: Candidates, known: np.ndarray) -> ScoredMask | None:
    shrunk = cv2.resize(known.astype(np.float32), (CELLS, CELLS)) > 0.5
    overlaps = mask_ious(found.logits > 0, shrunk[None])[:, 0]
    mask = SoftMask(remove_small_regions(found.logits[choice := overlaps.argmax()]), WHOLE_FRAME)
    return (
        ScoredMask(mask, float(found.qualities[choice])) if overlaps[choice] > LEAST_IOU else None
    )


def _best(found: Candidates, box: np.ndarray) -> ScoredMask | None:
    outline = RankedMaskCandidates(found, box).select_best()
    fits = box_ious(outline.mask.box()[None], box[None])[0, 0] > LEAST_IOU
    return outline if fits and outline.predicted_iou > LEAST_QUALITY else None
