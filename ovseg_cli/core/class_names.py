"""Class names as users type them."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from ovseg_cli.core.errors import OvsegError

MAX_CLASSES = 10_000

_QUOTED = re.compile(r""""[^"]*"|'[^']*'|\u201c[^\u201d]*\u201d""")
_INVISIBLE = dict.fromkeys(map(ord, "\N{BYTE ORDER MARK}\N{ZERO WIDTH SPACE}"))


def normalize_class_name(name: str) -> str:
    """The form that the text encoder reads. Names with the same one are the same class."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("_", " ").lower().split())


def clean_names(entries: Iterable[str]) -> list[str]:
    """The distinct names in the order given, each spelt as it first appears."""
    names: dict[str, str] = {}
    for entry in entries:
        name = trim_entry(entry)
        name = name[1:-1].strip() if is_quoted(name) else name
        if any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
            raise OvsegError(f"the class {name!r} is not plain UTF-8 text")
        if normalize_class_name(name):
            names.setdefault(normalize_class_name(name), unicodedata.normalize("NFC", name))
        if len(names) > MAX_CLASSES:
            raise OvsegError(f"more than {MAX_CLASSES:,} classes, which is the limit")
    return list(names.values())


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise OvsegError(f"{path} is not UTF-8 text: save it as UTF-8") from error


def trim_entry(entry: str) -> str:
    return " ".join(entry.translate(_INVISIBLE).split()).strip(",; ")


def is_quoted(name: str) -> bool:
    return bool(_QUOTED.fullmatch(name))
