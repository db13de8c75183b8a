"""Writing JSON that is too large to hold."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class Streamed(dict[str, object]):
    """An object whose values may be iterators, `Sparse` lists, or further `Streamed` objects."""


@dataclass(frozen=True)
class Sparse:
    """A list with an entry for each of `indices`, which is null unless `items` has that index."""

    indices: range
    items: Iterable[tuple[int, object]]


def write_json(path: Path, value: object) -> None:
    """An iterator is written as a list, one item at a time."""
    with path.open("w", encoding="ascii") as file:
        _dump(value, file)


def _dump(value: object, file: IO[str]) -> None:
    if isinstance(value, Streamed):
        file.write("{")
        for position, (key, item) in enumerate(value.items()):
            file.write(f"{',' * (position > 0)}{_encode(key)}:")
            _dump(item, file)
        file.write("}")
    elif isinstance(value, Iterator):
        file.write("[")
        for position, item in enumerate(value):
            file.write("," * (position > 0))
            _dump(item, file)
        file.write("]")
    elif isinstance(value, Sparse):
        file.write("[")
        entry_count = 0
        for index, item in value.items:
            position = value.indices.index(index)
            file.write("," * (entry_count > 0) + "null," * (position - entry_count) + _encode(item))
            entry_count = position + 1
        file.write((",null" * (len(value.indices) - entry_count))[entry_count == 0 :] + "]")
    else:
        file.write(_encode(value))
