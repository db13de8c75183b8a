"""What the outputs call clips and classes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ovseg_cli.core.class_names import normalize_class_name


@dataclass(frozen=True)
class Listing:
    """A benchmark dictates all of it."""

    id: int
    name: str
    dataset: str = "ovseg"
    frames: tuple[str, ...] | None = None  # if None, they are named by their numbers
    annotated: tuple[str, ...] | None = None  # BURST's labelled frames; if None, all


@dataclass(frozen=True)
class Classes:
    categories: list[dict[str, Any]]
    ids: dict[str, int]  # by the label that tracks carry

    @classmethod
    def numbered(cls, names: Iterable[str]) -> Classes:
        return cls([], {}).including(names)

    def including(self, names: Iterable[str]) -> Classes:
        """New names get the next ids."""
        last = max((category["id"] for category in self.categories), default=0)
        new = (name for name in dict.fromkeys(names) if name not in self.ids)
        return self.including_ids({name: n for n, name in enumerate(new, last + 1)})

    def including_ids(self, ids: Mapping[str, int]) -> Classes:
        """Add the pairs whose name and id are both unused."""
        used = {category["id"] for category in self.categories}
        names = {n: name for name, n in ids.items() if name not in self.ids and n not in used}
        new = {names[n]: n for n in sorted(names)}
        added = [{"id": n, "name": name, "supercategory": "object"} for name, n in new.items()]
        return Classes(self.categories + added, self.ids | new)

    def find_label(self, name: str) -> str | None:
        """Return the label that differs from `name` at most in case, spacing or Unicode form."""
        return self._labels.get(normalize_class_name(name))

    @cached_property
    def _labels(self) -> dict[str, str]:
        return {normalize_class_name(label): label for label in reversed(self.ids)}
