"""The directory layout that MOTChallenge's box and mask benchmarks share.

`<clip>.txt` is a tracker's result, so it counts the source's frames. `<clip>/` is a ground-truth
sequence, so it counts the exported frames, without gaps. Both count from 1.
"""

import csv
from collections.abc import Callable
from pathlib import Path

from ovseg_cli.core.class_names import normalize_class_name
from ovseg_cli.core.results import FrameMask
from ovseg_cli.formats.dataset import ClipView, Dataset
from ovseg_cli.formats.short_ids import KEY_FILE_NAME

_PEDESTRIAN_NAMES = ("person", "persons", "people", "pedestrian", "pedestrians")


def is_pedestrian(label: str) -> bool:
    return normalize_class_name(label) in _PEDESTRIAN_NAMES


class SequenceWriter:
    def __init__(self, dataset: Dataset, directory: Path, benchmark: str) -> None:
        """Create `directory`, with the list of sequences that TrackEval reads for `benchmark`."""
        self._directory, self._names = directory, _name_sequences(dataset)
        (directory / "seqmaps").mkdir(parents=True)
        path = directory / "seqmaps" / f"{benchmark}-train.txt"
        with path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(zip(["name", *self._names.values()]))

    def write_sequence(
        self, clip: ClipView, separator: str, format_mask: Callable[[FrameMask], tuple[str, str]]
    ) -> Path:
        """Return the sequence's directory.

        `format_mask` returns a mask's fields after the frame: as a result, and as ground truth.
        """
        name, (width, height) = self._names[clip.name], clip.size_wh
        directory = self._directory / name
        (directory / "gt").mkdir(parents=True)
        with (
            (self._directory / f"{name}.txt").open("w", encoding="ascii") as results,
            (directory / "gt" / "gt.txt").open("w", encoding="ascii") as ground_truth,
        ):
            for position, (index, _, masks) in enumerate(clip.iter_frames(), 1):
                for result_fields, truth_fields in map(format_mask, masks):
                    results.write(f"{index + 1}{separator}{result_fields}\n")
                    ground_truth.write(f"{position}{separator}{truth_fields}\n")
        frame_rate = max(1, round(clip.store.facts.frame_rate / clip.indices.step))
        (directory / "seqinfo.ini").write_text(
            f"[Sequence]\nname={name}\nimDir=img1\nframeRate={frame_rate}\n"
            f"seqLength={len(clip.indices)}\nimWidth={width}\nimHeight={height}\nimExt=.jpg\n",
            encoding="utf-8",
            errors="replace",
        )
        if clip.options.frames:
            clip.write_images(directory / "img1", lambda i: f"{clip.indices.index(i) + 1:06d}.jpg")
        return directory


def note_skipped_frames(dataset: Dataset, clip: ClipView) -> None:
    if clip.indices != range(len(clip.indices)):
        dataset.notes.append(f"{clip.name}.txt: the source's skipped frames will look empty")


def _name_sequences(dataset: Dataset) -> dict[str, str]:
    """Return each clip's sequence name: its own, unless its directory would be a file."""
    names = {clip.name: clip.name for clip in dataset.clips}
    file_names = {KEY_FILE_NAME, *(f"{name}.txt".casefold() for name in names)}
    used_names = file_names | {name.casefold() for name in names}
    for name in names:
        if name.casefold() in file_names:
            while used_names & {names[name].casefold(), f"{names[name]}.txt".casefold()}:
                names[name] += "_"
            used_names |= {names[name].casefold(), f"{names[name]}.txt".casefold()}
            dataset.notes.append(f"{name} is named {names[name]}, since a file has its name")
    return names
