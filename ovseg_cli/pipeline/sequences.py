"""Grouping a directory's images into sequences of frames and separate photos."""

import filecmp
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from statistics import median

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.video.continuity import are_continuous
from ovseg_cli.video.image_reader import read_header
from ovseg_cli.video.source import ImageGrouping, Source

_NUMBERED = re.compile(r"(.*?)([0-9]+)([^0-9]*)", re.DOTALL)
_DIGITS = re.compile(r"([0-9]+)")
MAX_STEP_DEVIATION = 0.25  # of the median step between numbers; timestamps as names have some


def without_number(name: str) -> str:
    parts = _NUMBERED.fullmatch(Path(name).stem)
    return (parts[1] + parts[3]).strip("-_. ()") if parts else ""


class SequenceFinder:
    """Images that are among an output directory's `stored_sources` keep their grouping."""

    def __init__(
        self,
        grouping: ImageGrouping,
        stored_sources: Iterable[Source],
        notify: Callable[[str], object],
        *,
        checks_content: bool = True,
    ) -> None:
        self._grouping, self._notify, self._checks_content = grouping, notify, checks_content
        self._stored_by_name: dict[tuple[str, str], list[Source]] = defaultdict(list)
        for source in stored_sources:
            if source.images:
                path = _get_first_file(source)
                self._stored_by_name[path.parent.name, path.name].append(source)

    def split_images(self, images: Sequence[Path]) -> tuple[list[list[Path]], list[Path]]:
        """Return the sequences among one directory's `images`, and the other images."""
        sequences = []
        for family in _group_by_text(images):
            stored = self._find_stored(family)
            subfamilies = _group_by_last_number(family)
            # `--images frames` may have made one clip of what the last number alone would split.
            is_joined = any(len({_get_family_key(n) for n in s.images}) > 1 for s in stored)
            if is_joined or (self._grouping is ImageGrouping.FRAMES and not stored):
                subfamilies = [family]
            sequences += [paths for paths in subfamilies if paths[1:] and self._is_sequence(paths)]
        grouped = {path for paths in sequences for path in paths}
        return sequences, [path for path in images if path not in grouped]

    def _is_sequence(self, paths: list[Path]) -> bool:
        subject = f"{len(paths)} images, {paths[0]} to {paths[-1].name},"
        if stored := self._find_stored(paths):
            is_sequence = any(len(source.images) > 1 for source in stored)
            if self._grouping is (ImageGrouping.PHOTOS if is_sequence else ImageGrouping.FRAMES):
                raise OvsegError(
                    f"{subject} are already labelled as {'frames' if is_sequence else 'photos'} "
                    f"in the output directory: for --images {self._grouping}, first remove them "
                    "with `ovseg clips remove`, or choose another --out"
                )
            return is_sequence
        if self._grouping is not ImageGrouping.AUTO:
            return self._grouping is ImageGrouping.FRAMES
        if not _has_even_numbers(paths):
            cause = "are numbered unevenly"
        elif len(set(_read_sizes(paths))) != 1:
            cause = "differ in size"
        elif self._checks_content and not are_continuous(paths):
            cause = "are not continuous"
        else:
            self._notify(f"{subject} are continuous, so they are one clip (or --images photos)")
            return True
        self._notify(f"{subject} {cause}, so each is a photo (or --images frames)")
        return False

    def _find_stored(self, paths: list[Path]) -> list[Source]:
        """Return the stored sources that begin with one of `paths`, or with its original."""
        if not self._stored_by_name:
            return []
        directory_name = paths[0].parent.resolve().name
        return [
            source
            for path in paths
            for source in self._stored_by_name.get((directory_name, path.name), ())
            if _is_same_or_moved(_get_first_file(source), path)
        ]


def _get_first_file(source: Source) -> Path:
    is_still = source.images == (source.path.name,)
    return source.path if is_still else source.path / source.images[0]


def _is_same_or_moved(stored_path: Path, path: Path) -> bool:
    try:
        return filecmp.cmp(stored_path, path)
    except OSError:
        return True


def _group_by_text(images: Iterable[Path]) -> list[list[Path]]:
    """Group names that differ only in their numbers, each group in numerical order."""
    families: dict[tuple[str, ...], list[tuple[list[int], Path]]] = defaultdict(list)
    for path in images:
        parts = _DIGITS.split(path.stem)
        families[*parts[::2], path.suffix.lower()].append((list(map(int, parts[1::2])), path))
    return [[path for _, path in sorted(family)] for family in families.values()]


def _group_by_last_number(family: list[Path]) -> list[list[Path]]:
    subfamilies = defaultdict(list)
    for path in family:
        subfamilies[_get_family_key(path.name)].append(path)
    return list(subfamilies.values())


def _get_family_key(name: str) -> str:
    """The text before the last number."""
    parts = _NUMBERED.fullmatch(Path(name).stem)
    return parts[1] if parts else name


def _has_even_numbers(paths: list[Path]) -> bool:
    numbers = [int(_DIGITS.findall(path.stem)[-1]) for path in paths]
    steps = [b - a for a, b in pairwise(numbers)]
    if not (median_step := median(steps)) or (len(steps) == 1 and median_step > 1):
        return False
    return median(abs(step - median_step) for step in steps) <= MAX_STEP_DEVIATION * median_step


def _read_sizes(paths: list[Path]) -> Iterator[tuple[int, int]]:
    for path in paths:
        try:
            yield read_header(path).size_wh
        except OvsegError, OSError:
            continue  # reading the clip will report it
