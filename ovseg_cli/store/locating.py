"""Finding a clip's source after the project was moved or the file was renamed."""

import os
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ovseg_cli.video.source import Source

if TYPE_CHECKING:
    from ovseg_cli.store.index import Entry

MAX_GUESSED_LEVELS = 3


def locate_sources(entries: Collection[Entry], output_path: Path) -> None:
    """Point each entry's `source` at its file, if that can be found. `output_path` is resolved."""
    missing = [(entry, _list_likely_paths(entry, output_path)) for entry in entries]
    taken: dict[int, set[Path]] = defaultdict(set)  # by video stream
    for rank in range(max((len(paths) for _, paths in missing), default=0)):
        # Every unchanged path is taken first, so that a deleted clip does not take its copy's file.
        for find_source in (_find_at_path, _RenameFinder().find_source):
            remaining = []
            for entry, paths in missing:
                if rank < len(paths) and (
                    source := find_source(entry, paths[rank], taken[entry.source.stream])
                ):
                    entry.source = source
                    taken[source.stream].add(source.path)
                else:
                    remaining.append((entry, paths))
            missing = remaining
    for entry, paths in missing:  # a file of another size is a changed video, which is reported
        entry.source = move_source(entry.source, next(filter(Path.exists, paths), paths[0]))


def _find_at_path(entry: Entry, path: Path, _taken: Collection[Path]) -> Source | None:
    size = read_size(source := move_source(entry.source, path))
    return source if size is not None and entry.size in (None, size) else None


class _RenameFinder:
    """It lists each directory once, and reads only files of the right size."""

    def __init__(self) -> None:
        self._paths_by_size: dict[tuple[object, ...], dict[int | None, list[Path]]] = {}

    def find_source(self, entry: Entry, path: Path, taken: Collection[Path]) -> Source | None:
        """Return the sibling of `path` that has the entry's content."""
        if entry.size is None:
            return None
        key = path.parent, *(entry.source.images[:1] if is_sequence(entry.source) else ())
        if key not in self._paths_by_size:
            self._paths_by_size[key] = _group_by_size(entry.source, path.parent)
        free = (each for each in self._paths_by_size[key][entry.size] if each not in taken)
        sources = (move_source(entry.source, each) for each in free)
        return next((source for source in sources if has_digest(source, entry.digest)), None)


def read_size(source: Source) -> int | None:
    """Return the size in bytes of the source's first file, or None if that is absent."""
    try:
        path = source.path / source.images[0] if is_sequence(source) else source.path
        return path.stat().st_size
    except OSError:
        return None


def has_digest(source: Source, digest: str) -> bool:
    try:
        return source.digest() == digest
    except OSError:
        return False


def move_source(source: Source, path: Path) -> Source:
    if path == source.path:
        return source
    is_one_image = source.images and not is_sequence(source)
    return replace(source, path=path, images=(path.name,) if is_one_image else source.images)


def is_sequence(source: Source) -> bool:
    return bool(source.images) and source.images != (source.path.name,)


def _list_likely_paths(entry: Entry, output_path: Path) -> list[Path]:
    """The relative path comes first, so that a copy of a project reads its own clips."""
    path = entry.source.path
    if entry.relative_path:
        return [Path(os.path.normpath(output_path / entry.relative_path)), path]
    # 0.2.0 stored only the absolute path: try its last parts near the output directory.
    roots = (output_path, *output_path.parents[:MAX_GUESSED_LEVELS])
    lengths = range(min(MAX_GUESSED_LEVELS, len(path.parts) - 1), 0, -1)
    return [path, *(root.joinpath(*path.parts[-n:]) for n in lengths for root in roots)]


def _group_by_size(source: Source, directory: Path) -> dict[int | None, list[Path]]:
    groups = defaultdict(list)
    with suppress(OSError):
        for path in sorted(directory.iterdir()):
            groups[read_size(move_source(source, path))].append(path)
    return groups
