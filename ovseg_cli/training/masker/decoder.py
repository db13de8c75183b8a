"""Fitting the decoder to the teacher's outlines, from the frozen encoder's maps."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from transformers import Sam2Model

from ovseg_cli.models.masker import ImageMaps, Masker
from ovseg_cli.tracking.mask_selection import ScoredMask
from ovseg_cli.training.masker.exercises import random_view
from ovseg_cli.training.masker.learning import attempt, descend, save_halved
from ovseg_cli.training.masker.lessons import Lesson
from ovseg_cli.training.published import load_published
from ovseg_cli.training.slow.sam_decoder import DecoderGraph

SIZES = {(576, 384): 0.45, (672, 448): 0.3, (384, 576): 0.1, (448, 448): 0.08, (896, 896): 0.07}
RATE, BATCH = 1e-4, 8
FROZEN = ("positional", ".mlp.")  # the wide layers are over half of the decoder's size
POOL, REPEATS = 300, 2  # exercises wait in a pool, so that a batch comes from several pictures
KEPT_SHARE = 0.6  # of the change: on unseen pictures, this does better than all of it


class DecoderLearner:
    def __init__(self, lessons: Sequence[Lesson], masker: Masker, seed: int = 0) -> None:
        """Only the encoder of `masker` is used: the decoder starts from the published one."""
        self._lessons, self._masker, self._rng = lessons, masker, np.random.default_rng(seed)
        self._decoder = DecoderGraph(load_published(Sam2Model, "sam"))
        for name, parameter in self._decoder.named_parameters():
            parameter.requires_grad_(not any(part in name for part in FROZEN))
        self._learned = {n: p for n, p in self._decoder.named_parameters() if p.requires_grad}
        self._published = {name: p.detach().clone() for name, p in self._learned.items()}
        self._pool: list[tuple[ImageMaps, ScoredMask]] = []

    def fit(self, steps: int) -> Iterator[float]:
        return descend(dict.fromkeys(self._learned.values(), RATE), self._next_loss, steps)

    def save(self, path: Path) -> None:
        published = self._published.items()
        save_halved({n: p.lerp(self._learned[n], KEPT_SHARE) for n, p in published}, path)

    def _next_loss(self) -> Tensor:
        losses = [attempt(self._decoder, *self._draw(), self._rng) for _ in range(BATCH)]
        return torch.stack(losses).sum()

    def _draw(self) -> tuple[ImageMaps, ScoredMask]:
        while len(self._pool) < min(POOL, BATCH * len(self._lessons)):
            picture, answers = random_view(self._lessons, SIZES, self._rng)
            maps = self._masker.encode(picture, (max(picture.shape), min(picture.shape[:2])))
            self._pool += [(maps, answer) for answer in answers] * REPEATS
        return self._pool.pop(self._rng.integers(len(self._pool)))
