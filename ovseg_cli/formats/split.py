"""The training and validation subsets, which all formats share."""

from collections.abc import Iterable

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.formats.dataset import ClipView, Dataset
from ovseg_cli.formats.wording import format_names
from ovseg_cli.store.export_records import SplitRecord

TRAIN, VAL = SUBSETS = "train", "val"
VALIDATION_FRACTION = 0.2


def assign_subsets(record: SplitRecord, digests: Iterable[str]) -> dict[str, str]:
    """Return the subset of each of `digests`, and add the new ones to `record`.

    A recorded subset never changes. New clips keep the validation clips near their fraction.
    """
    digests = sorted(set(digests))  # a digest's order is unrelated to names and dates
    subsets = {digest: record.subsets[digest] for digest in digests if digest in record.subsets}
    validation_count = sum(subset == VAL for subset in subsets.values())
    for digest in (digest for digest in digests if digest not in subsets):
        needs_validation = validation_count < _count_validation(len(subsets) + 1)
        subsets[digest] = VAL if needs_validation and not record.is_given else TRAIN
        validation_count += subsets[digest] == VAL
    record.subsets |= subsets
    return subsets


def _count_validation(total: int) -> int:
    return max(1, round(VALIDATION_FRACTION * total)) if total > 1 else 0


class Split:
    """By whole clips. If that would leave a subset empty, each clip is split in time."""

    def __init__(self, dataset: Dataset) -> None:
        """Add the split's warnings to `dataset.notes`."""
        digests = (clip.digest for clip in dataset.iter_clips())
        self._subsets = assign_subsets(dataset.split_record, digests)
        self._first_validation_index: dict[str, int] = {}
        if len(used_subsets := set(self._subsets.values())) < len(SUBSETS):
            if dataset.split_record.is_given and VAL in used_subsets:
                raise OvsegError("--val-clips leaves none of the exported clips for training")
            self._split_in_time(dataset)
        self.has_validation = False
        labels: dict[str, set[str]] = {subset: set() for subset in SUBSETS}
        for clip in dataset.iter_clips():
            for subset, indices in self.divide_frames(clip).items():
                self.has_validation |= subset == VAL
                labels[subset] |= _find_labels(clip, indices)
        if not self.has_validation:
            dataset.notes.append("one frame cannot be split, so there is no separate validation")
            return
        for name, subset, other in (("validation", VAL, TRAIN), ("training", TRAIN, VAL)):
            if missing_labels := sorted(labels[other] - labels[subset]):
                dataset.notes.append(
                    f"the {name} split has no {format_names(missing_labels)}: "
                    "--val-clips chooses the split"
                )

    def divide_frames(self, clip: ClipView) -> dict[str, range]:
        """Return the clip's exported frame indices by subset. No range is empty."""
        indices = clip.indices
        if (boundary := self._first_validation_index.get(clip.digest)) is None:
            return {self._subsets[clip.digest]: indices}
        training_count = len(range(indices.start, boundary, indices.step))
        ranges = {TRAIN: indices[:training_count], VAL: indices[training_count:]}
        return {subset: indices for subset, indices in ranges.items() if indices}

    def _split_in_time(self, dataset: Dataset) -> None:
        """The boundary is a frame of the source, so it is the same in copies of a clip."""
        for clip in dataset.iter_clips():
            labelled, boundary = clip.store.indices, clip.indices[-1] + 1
            if len(clip.indices) > 1:
                boundary = min(labelled[-_count_validation(len(labelled))], clip.indices[-1])
            self._first_validation_index.setdefault(clip.digest, boundary)
        dataset.notes.append(
            "no whole clip can be held out, so the last fifth of each is the validation split"
        )


def _find_labels(clip: ClipView, indices: range) -> set[str]:
    if indices == clip.indices:
        return {track.label for track in clip.tracks.values()}
    frames = (masks for index, _, masks in clip.iter_frames() if index in indices)
    return {clip.tracks[mask.track_id].label for masks in frames for mask in masks}
