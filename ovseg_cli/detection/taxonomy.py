"""Which everyday names are synonyms, kinds or parents of a phrase, by WordNet's nouns."""

import gzip
import json
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np

from ovseg_cli.core.class_names import normalize_class_name
from ovseg_cli.models.manifest import WEIGHTS

TABLE = WEIGHTS / "noun-kinds.json.gz"
EVERYDAY = WEIGHTS / "everyday-names.txt"

MOST = 0.7
LINKING_WORDS = frozenset(
    """a an at behind by for from in inside near of on over that the under which who with without
    """.split()  # noqa: SIM905
)
_PLURAL_ENDINGS = (("s", ""), ("es", ""), ("ies", "y"), ("men", "man"))


def read_table() -> dict[str, Any]:
    return json.loads(gzip.decompress(TABLE.read_bytes()))


def load_background_vocabulary() -> dict[str, int]:
    """Each name, and which of its senses is meant, from 0."""
    entries = (line.partition("/") for section in _sections() for line in section)
    return {name: int(sense or 1) - 1 for name, _, sense in entries}


def _sections() -> list[list[str]]:
    sections = EVERYDAY.read_text(encoding="utf-8").split("\n\n")
    return [[line for line in part.splitlines() if not line.startswith("#")] for part in sections]


@dataclass(frozen=True)
class TaxonomyRelations:
    """A flag for each everyday name."""

    related: np.ndarray  # it could be said of the same object, so it is no rival
    implies: np.ndarray  # whatever bears it bears the phrase too, as a dog is an animal
    sibling: np.ndarray  # another everyday name covers both, as "bird" does a duck and a swan


class NounTaxonomy:
    def __init__(self) -> None:
        table = read_table()
        self._senses: dict[str, list[int]] = table["senses"]
        self._parents: list[list[int]] = table["parents"]
        self._plurals: dict[str, str] = table["plurals"]
        names = load_background_vocabulary()
        self._senses |= {name: [self._senses[name][sense]] for name, sense in names.items()}
        self._everyday = [self._senses[name][0] for name in names]
        self._section_ends = np.cumsum([len(section) for section in _sections()])
        self._lineages = [self._get_hypernym_closure([sense]) for sense in self._everyday]

    def is_kind_of(self, noun: str, parent: str) -> bool:
        return not self._get_hypernym_closure(self._senses_of([noun])).isdisjoint(
            self._senses_of([parent])
        )

    def has_noun(self, phrase: str) -> bool:
        return any(self._senses_of([word]) for word in normalize_class_name(phrase).split())

    def of(self, phrase: str) -> TaxonomyRelations:
        words = normalize_class_name(phrase).split()
        opening = words[:1] + list(takewhile(lambda word: word not in LINKING_WORDS, words[1:]))
        # The subject ends the opening, as in "red shopping cart", or comes before a verb, as in
        # "man riding a horse". To excuse a name too many costs little, so both count.
        ends = [end for end, word in enumerate(opening) if word.endswith("ing")] + [len(opening)]
        senses = [sense for end in ends for sense in self._last_noun(opening[:end])]
        lineage = self._get_hypernym_closure(senses)
        related = [
            sense in lineage or not ancestors.isdisjoint(senses)
            for sense, ancestors in zip(self._everyday, self._lineages, strict=True)
        ]
        # Not every dog is a "brown animal", and a rare sense must not bring in strangers.
        commonest = self._senses_of(words)[:1]
        implies = [not ancestors.isdisjoint(commonest) for ancestors in self._lineages]
        covering = lineage.intersection(self._everyday)
        sibling = [not ancestors.isdisjoint(covering) for ancestors in self._lineages]
        return TaxonomyRelations(
            self._filled_in(related), self._filled_in(implies), np.array(sibling)
        )

    def _filled_in(self, flags: list[bool]) -> np.ndarray:
        """What holds for most of a section holds for all: to WordNet, a bus is no vehicle."""
        sections = np.split(np.array(flags), self._section_ends)
        return np.hstack([part | (part.sum() > MOST * len(part)) for part in sections])

    def _last_noun(self, words: list[str]) -> list[int]:
        """The senses of the longest noun that ends these words: "hot dog" in "big hot dog"."""
        endings = (self._senses_of(words[start:]) for start in range(len(words)))
        return next(filter(None, endings), [])

    def _senses_of(self, words: list[str]) -> list[int]:
        noun = " ".join(words)
        regular = (noun[: -len(end)] + stem for end, stem in _PLURAL_ENDINGS if noun.endswith(end))
        forms = (self._plurals.get(noun), noun, *regular)
        return next((self._senses[form] for form in forms if form in self._senses), [])

    def _get_hypernym_closure(self, senses: list[int]) -> set[int]:
        return set(senses).union(
            *(self._get_hypernym_closure(self._parents[sense]) for sense in senses)
        )
