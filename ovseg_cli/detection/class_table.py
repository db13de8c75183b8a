"""Reading classes from TOML, where each may have prompts, examples and a threshold."""

import tomllib
from pathlib import Path
from typing import Any

from ovseg_cli.core.class_names import read_text
from ovseg_cli.core.errors import OvsegError
from ovseg_cli.detection.queries import Example, WantedClass


def read_class_table(path: Path) -> tuple[list[WantedClass], list[str]]:
    """The classes, and the names to exclude."""
    try:
        document = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise OvsegError(f"{path} is not valid TOML: {error}") from error
    _allow_only(document, ("classes", "exclude"), str(path))
    tables = document.get("classes", {})
    if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
        raise OvsegError(f"in {path}, give each class a table of its own, as in [classes.dog]")
    classes = [_read_class(label, table, path) for label, table in tables.items()]
    return classes, _texts(document, "exclude", str(path))


def _read_class(label: str, table: dict[str, Any], path: Path) -> WantedClass:
    place = f"the class {label!r} of {path}"
    _allow_only(table, ("prompts", "examples", "threshold"), place)
    examples = [Example.parse(text, path.parent) for text in _texts(table, "examples", place)]
    prompts = _texts(table, "prompts", place) if examples or "prompts" in table else [label]
    threshold = table.get("threshold")
    if threshold is not None and not (type(threshold) in (int, float) and 0 <= threshold <= 1):
        raise OvsegError(f"in {place}, threshold must be a number from 0 to 1, without quotes")
    return WantedClass(label, tuple(prompts), tuple(examples), threshold)


def _allow_only(table: dict[str, Any], keys: tuple[str, ...], place: str) -> None:
    if unknown := [key for key in table if key not in keys]:
        raise OvsegError(f"{place} has the key {unknown[0]!r}; it takes {', '.join(keys)}")


def _texts(table: dict[str, Any], key: str, place: str) -> list[str]:
    value = table.get(key, [])
    if isinstance(value, str) and "," in value and key != "examples":
        raise OvsegError(f'in {place}, {key} may be several phrases: list them, as in ["a", "b"]')
    texts = [value] if isinstance(value, str) else value
    if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
        raise OvsegError(f'in {place}, {key} must be a list of texts, as in ["a", "b"]')
    return texts
