"""Regenerate the table of kinds: `python -m ovseg_cli.training.wordnet WORDNET_FOLDER`."""

import gzip
import json
import sys
from collections.abc import Iterator
from pathlib import Path

from ovseg_cli.detection.taxonomy import TABLE

# WordNet's lexicographer files for things that can be seen: its top nouns, animals, artifacts,
# body parts, communication (which holds signs), food, natural objects, people and plants.
VISIBLE = {3, 5, 6, 8, 10, 13, 17, 18, 20}
PEOPLE = 18


def _records(path: Path) -> Iterator[list[str]]:
    lines = path.read_text(encoding="utf-8").splitlines()
    return (line.partition("|")[0].split() for line in lines if not line.startswith(" "))


def build(folder: Path) -> dict[str, object]:
    """Each noun's senses, commonest first, and each sense's parents."""
    kinds = [record for record in _records(folder / "data.noun") if "@i" not in record]
    files = {record[0]: int(record[1]) for record in kinds if int(record[1]) in VISIBLE}
    numbers = {offset: number for number, offset in enumerate(files)}
    parents = [
        [numbers[r[n + 1]] for n, field in enumerate(r) if field == "@" and r[n + 1] in numbers]
        for r in kinds
        if r[0] in numbers
    ]
    senses = {}
    for record in _records(folder / "index.noun"):
        offsets = [offset for offset in record[-int(record[2]) :] if offset in files]
        # Most animals' names are also names for people, which no one who labels video means.
        offsets = offsets[:1] + [offset for offset in offsets[1:] if files[offset] != PEOPLE]
        if offsets:
            senses[record[0].replace("_", " ")] = [numbers[offset] for offset in offsets]
    plurals = {
        plural.replace("_", " "): singular
        for plural, base, *_ in _records(folder / "noun.exc")
        if (singular := base.replace("_", " ")) in senses
    }
    return {"senses": senses, "parents": parents, "plurals": plurals | {"people": "person"}}


if __name__ == "__main__":
    text = json.dumps(build(Path(sys.argv[1])), separators=(",", ":"))
    TABLE.write_bytes(gzip.compress(text.encode(), mtime=0))
