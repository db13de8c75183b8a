"""CSV that spreadsheets open as it was meant."""

from typing import Any

# The byte-order mark is what makes Excel read UTF-8.
CSV_TEXT: dict[str, Any] = {"encoding": "utf-8-sig", "errors": "replace", "newline": ""}


def as_text(value: object) -> object:
    """A name that starts like a formula gets an apostrophe, so that it is not run."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
