"""Padding a list of classes to a given size, for timing."""

import random

from ovseg_cli.core.class_names import MAX_CLASSES, normalize_class_name
from ovseg_cli.core.errors import OvsegError
from ovseg_cli.detection.queries import Wanted
from ovseg_cli.detection.taxonomy import read_table


def filled(wanted: Wanted, size: int) -> Wanted:
    """With nouns drawn at random, the same each time. Few of them name anything in view."""
    if size > MAX_CLASSES:
        raise OvsegError(f"more than {MAX_CLASSES:,} classes, which is the limit")
    if size <= len(wanted.classes):
        return wanted
    used = {
        normalize_class_name(text)
        for entry in wanted.classes
        for text in (entry.label, *entry.prompts)
    }
    used |= set(map(normalize_class_name, wanted.excluded))
    nouns = [noun for noun in read_table()["senses"] if noun.isalpha() and noun not in used]
    random.Random(0).shuffle(nouns)
    return Wanted.gather([*wanted.classes, *nouns[: size - len(wanted.classes)]], wanted.excluded)
