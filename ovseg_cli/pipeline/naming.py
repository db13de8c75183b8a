"""Distinct names for clips, which stay the same as others join them."""

import hashlib
import ntpath
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import product
from pathlib import Path

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.pipeline.sequences import without_number
from ovseg_cli.store.index import Entry
from ovseg_cli.store.locating import is_sequence, read_size
from ovseg_cli.video.source import Source

MAX_NAME_BYTES = 200


def clip_names(sources: Sequence[Source]) -> list[str]:
    """The stem, or where stems collide, the stem and a digest of the rest of the path.

    The digest starts below the folder that the namesakes share, so moving that renames nothing.
    """
    names = [_plain_stem(source) for source in sources]
    namesakes = defaultdict(list)
    for position, name in enumerate(names):
        namesakes[name.casefold()].append(position)  # many file systems do not tell cases apart
    for positions in (group for group in namesakes.values() if len(group) > 1):
        parts = [_locate(sources[position].resolved()).parts for position in positions]
        shared = len(os.path.commonprefix(parts))  # noqa: RUF071 (these are parts, not letters)
        for position, own in zip(positions, parts, strict=True):
            names[position] += _suffix(own[shared:])
    for name, uses in Counter(map(str.casefold, names)).most_common(1):
        if uses > 1:
            raise OvsegError(f"two clips would both be named {name}: rename one")
    return names


def match_sources_to_clips(
    sources: Sequence[Source],
    resolved_sources: Sequence[Source],
    entries: Mapping[str, Entry],
    finished: Collection[str],
) -> list[str]:
    """Return each source's clip name. `finished` are the `entries` that have a store.

    Content decides before the path does, so files may be renamed, moved or swapped. A copy is the
    same clip only if it has the same stem or the original is gone.
    """
    by_location = {_locate(entry.source): name for name, entry in entries.items()}
    at_location = [by_location.get(_locate(source), "") for source in resolved_sources]
    read_digest = cache(_read_digest)

    def has_content_of(source: Source, name: str) -> bool:
        with suppress(OSError):
            if (stamp := source.stamp()) == entries[name].stamp:
                return True
            if read_digest(source) == entries[name].digest:
                entries[name].stamp = stamp
                return True
        return False

    names = [
        name if name in finished and has_content_of(source, name) else ""
        for source, name in zip(sources, at_location, strict=True)
    ]
    if not all(names):
        matched, contested = set(names), set(at_location)
        free = {name: entries[name] for name in finished if name not in matched}
        stems = {_plain_stem(entry.source) for entry in free.values()}
        gone = {name for name in free if name in contested or not _is_present(free[name])}
        by_digest: dict[tuple[str | None, int], list[str]] = defaultdict(list)
        for name, entry in free.items():
            by_digest[entry.digest, entry.source.stream].append(name)
        for needs_same_stem, (position, source) in product((True, False), enumerate(sources)):
            stem = _plain_stem(source)
            if names[position] or not (stem in stems if needs_same_stem else gone):
                continue
            for name in (same_content := by_digest[read_digest(source), source.stream]):
                if _plain_stem(free[name].source) == stem if needs_same_stem else name in gone:
                    names[position] = name
                    same_content.remove(name)
                    break
    matched = set(names)
    names = [
        name or old * (old not in matched) for name, old in zip(names, at_location, strict=True)
    ]
    if all(names):
        return names
    taken = {name.casefold() for name in (*finished, *names)}
    for position, usual in enumerate(clip_names(sources)):
        if not names[position]:
            name, parts = usual, _locate(resolved_sources[position]).parts
            while name.casefold() in taken:
                name, parts = _plain_stem(sources[position]) + _suffix(parts), (*parts, "")
            names[position] = name
            taken.add(name.casefold())
    return names


def check_clip_name(name: str) -> None:
    """Raise unless `name` can name a file on every system, as it is."""
    is_portable = not ntpath.isreserved(name) and not re.search(r"[/\\:]", name)
    if not is_portable or name != name.strip() or name != _clean_stem(name):
        raise OvsegError(
            f"{name!r} cannot name a clip: it must be a valid file name of at most "
            f'{MAX_NAME_BYTES} bytes, without a leading dot or any of / \\ : * ? " < > |'
        )


def _is_present(entry: Entry) -> bool:
    size = read_size(entry.source)
    return size is not None and entry.size in (None, size)


def _read_digest(source: Source) -> str | None:
    try:
        return source.digest()
    except OSError:
        return None


def _locate(source: Source) -> Path:
    """Return a key for a resolved source. The images' names tell a directory's sequences apart."""
    path = source.path
    if not is_sequence(source):
        return path / f"#{source.stream}" if source.stream else path
    return path / f"{without_number(source.images[0])}#{Path(source.images[0]).suffix}"


def _suffix(parts: Sequence[str]) -> str:
    return "-" + hashlib.sha256(os.fsencode("/".join(parts))).hexdigest()[:8]


def _plain_stem(source: Source) -> str:
    stem = _clean_stem(source.path.resolve().name if is_sequence(source) else source.path.stem)
    return f"{stem}-stream{source.stream + 1}" if source.stream else stem


def _clean_stem(stem: str) -> str:
    """Short enough to take a suffix, with bytes that are not text replaced.

    Leading dots are removed: they would hide the clip's outputs from trainers and other readers.
    """
    stem = os.fsdecode(os.fsencode(unicodedata.normalize("NFC", stem))[:MAX_NAME_BYTES])
    stem = "".join("_" if unicodedata.category(c) in ("Cs", "Cc") else c for c in stem)
    return stem.lstrip(".") or "clip"
