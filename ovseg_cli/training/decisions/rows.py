"""Making a classifier's training rows on every core."""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np

from ovseg_cli.core.cores import usable_cores
from ovseg_cli.models.device import choose_device
from ovseg_cli.models.folder import ModelFolder
from ovseg_cli.pipeline.segmenter import Segmenter
from ovseg_cli.training.decisions.boxes import Rows, make_box_rows, make_crop_rows
from ovseg_cli.training.decisions.links import make_link_rows
from ovseg_cli.training.decisions.photos import Cutout, PhotoSet
from ovseg_cli.training.decisions.tracks import judge_tracks, make_track_rows


@dataclass
class RowMaker:
    """One for each worker process."""

    photos: PhotoSet
    device: str

    @cached_property
    def _segmenter(self) -> Segmenter:
        models = ModelFolder(replace(choose_device(self.device), threads=1))
        return Segmenter(self.photos.class_names, models=models)

    @cached_property
    def _cutouts(self) -> list[Cutout]:
        return self.photos.load_cutouts()

    def make_rows(self, step: str, seed: int) -> dict[str, list[Rows]]:
        """Return rows by classifier."""
        if step == "link":
            return {step: make_link_rows(self._cutouts, seed)}
        segmenter, sample = self._segmenter, self.photos.make_sample(seed)
        if step == "track":
            return make_track_rows(
                judge_tracks(segmenter, segmenter.vocabulary.names, sample, seed)
            )
        make = make_box_rows if step == "box" else make_crop_rows
        return {step: make(segmenter.detector_network, segmenter.vocabulary, sample, seed)}


_row_maker: RowMaker


def _start_worker(directory: Path, device: str) -> None:
    global _row_maker
    cv2.setNumThreads(1)
    _row_maker = RowMaker(PhotoSet(directory), device)


def _make_rows(step: str, seed: int) -> dict[str, list[Rows]]:
    return _row_maker.make_rows(step, seed)


def collect_rows(directory: Path, step: str, seeds: range, device: str) -> dict[str, Rows]:
    """Return the rows that can be judged, by classifier."""
    arguments = min(len(seeds), usable_cores()), get_context("spawn"), _start_worker
    with ProcessPoolExecutor(*arguments, (directory, device)) as pool:
        results = list(pool.map(partial(_make_rows, step), seeds))
    return {name: join_rows([rows for r in results for rows in r[name]]) for name in results[0]}


def join_rows(parts: list[Rows]) -> Rows:
    inputs, targets = (np.concatenate(column) for column in zip(*parts, strict=True))
    return Rows(inputs[~np.isnan(targets)], targets[~np.isnan(targets)])
