"""Reading class names from a text list, a spreadsheet's table, or another tool's label file."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path

from ovseg_cli.core.class_documents import parse_json_classes, parse_yaml_classes, read_xml_classes
from ovseg_cli.core.class_names import is_quoted, normalize_class_name, read_text, trim_entry
from ovseg_cli.core.errors import OvsegError

MAX_TITLE_ROWS = 5
_TABLE_SUFFIXES = (".csv", ".tsv")
_WORKBOOK_SUFFIXES = (".numbers", ".ods", ".xls", ".xlsx")
_PLACEHOLDERS = ("__background__", "_background_", "__ignore__")  # of detectors and of labelme
_YAML_KEY = re.compile(r"^names\s*:\s*(\[|\n\s*(-|\d+\s*:))", re.MULTILINE)
_TOML_TABLE = re.compile(r"^\s*\[classes[].]", re.MULTILINE)
_CODE_FENCE = re.compile(r"^```\w*[ \t]*$", re.MULTILINE)  # of a list pasted from Markdown
_COMMENT = re.compile(r"^\s*#(?![,;\t]\S).*|\s+#\s.*")  # `#,name` is a table's header
_BULLET = re.compile(r"[-*\N{BULLET}]\s+(.+)")
_LEADING_NUMBER = re.compile(
    r"(?P<number>\d+)(?P<mark>\s*[:)=]\s*|\.\s*(?!\d)|\s+-\s+|\s+)(?P<name>.+)"
)
_TRAILING_NUMBER = re.compile(r"(?P<name>.+?)(\s*[:=]\s*|\s+)(?P<number>\d+)")
_NUMBER = re.compile(r"[-+\d.,%\s]*")
_HEADING = re.compile(
    r"((class|label|category|object) ?(name|label|list)s?|(display )?names?|class(es)?|labels?"
    r"|categor(y|ies)|objects?)"
)
_ID_HEADING = re.compile(r"((class|label|category) ?)?(id|index|no\.?|number|#)")

type Line = tuple[int, str]  # its number in the file, and its text


def read_class_file(path: Path) -> list[str]:
    """Return the names in the file's own order: by their ids, if it has ids for keys."""
    suffix = path.suffix.lower()
    if suffix in _WORKBOOK_SUFFIXES:
        raise OvsegError(f"{path} is a workbook: save its sheet as CSV in UTF-8")
    names = read_xml_classes(path) if suffix == ".xml" else _parse_text(read_text(path), path)
    if not any(map(trim_entry, names)):
        raise OvsegError(f"{path} has no class names")
    if all(_NUMBER.fullmatch(name) for name in names):
        raise OvsegError(f"{path} has only numbers as class names: ovseg finds objects by name")
    return [name for name in names if name.strip() not in _PLACEHOLDERS]


def _parse_text(text: str, path: Path) -> list[str]:
    suffix = path.suffix.lower()
    if "\0" in text:
        raise OvsegError(f"{path} is not UTF-8 text: save it as UTF-8")
    text = _CODE_FENCE.sub("", text)
    if suffix == ".json":
        return parse_json_classes(text, path)
    if _TOML_TABLE.search(text):
        raise OvsegError(f"{path} looks like TOML: give it the suffix .toml")
    if (
        suffix in (".yaml", ".yml")
        or text.lstrip().startswith(("[", "{"))
        or _YAML_KEY.search(text)
    ):
        return parse_yaml_classes(text, path)  # which reads JSON's and Python's lists too
    lines = [
        (number, uncommented)
        for number, line in enumerate(text.splitlines(), 1)
        if trim_entry(uncommented := line if is_quoted(line.strip()) else _COMMENT.sub("", line))
    ]
    if suffix in _TABLE_SUFFIXES or _is_table(lines):
        lines = _extract_column(lines, path)
    else:
        lines = _remove_heading(lines, path)
        for number, line in lines:
            if _has_separator(line):
                raise _make_line_error(path, number, line)
    return _remove_list_markers([(number, trim_entry(line)) for number, line in lines], path)


def _has_separator(line: str) -> bool:
    return not is_quoted(trim_entry(line)) and bool(
        re.search("[,;\t]", line.strip().strip(",; \t"))
    )


def _is_table(lines: list[Line]) -> bool:
    return bool(lines) and all(_has_separator(line) for _, line in lines)


def _normalize_heading(cell: str) -> str:
    return normalize_class_name(trim_entry(cell).replace("-", " ")).rstrip(":")


def _remove_heading(lines: list[Line], path: Path) -> list[Line]:
    if len(lines) < 2 or is_quoted(first := trim_entry(lines[0][1])):
        return lines
    if first.lower() in ("label", "labels"):  # as on a bottle
        raise OvsegError(
            f"line {lines[0][0]} of {path} may be a heading or a class: {first!r}. "
            "Delete it, or put it in quotes"
        )
    pattern = rf"({_ID_HEADING.pattern} )?{_HEADING.pattern}"
    has_heading = first.endswith(":") or re.fullmatch(pattern, _normalize_heading(first))
    return lines[1:] if has_heading else lines


def _extract_column(lines: list[Line], path: Path) -> list[Line]:
    """Return the cells of a table's column of names, or those of its only row."""
    lines = [(number, line) for number, line in lines if not re.fullmatch("sep=.", line)]
    if not (rows := _split_rows(lines, path)):
        return []
    for header_index, (number, cells) in enumerate(rows[: MAX_TITLE_ROWS + 1]):
        columns = [
            i for i, cell in enumerate(cells) if _HEADING.fullmatch(_normalize_heading(cell))
        ]
        # In a single column, only the first cell or a phrase such as "Class name" is a heading.
        is_plain_word = len(cells) == 1 and " " not in _normalize_heading(cells[0])
        if columns and not (is_plain_word and header_index and not cells[0].istitle()):
            rows = rows[header_index + 1 :]
            columns = _find_text_columns(rows, columns) or columns[:1]
            # Beside `name`, a `category` or `class` column is a group of classes.
            columns = [i for i in columns if "name" in cells[i].lower()] or columns
            if columns[1:]:
                headings = " and ".join(repr(cells[i]) for i in columns)
                raise OvsegError(f"line {number} of {path} has {headings}: keep one such column")
            return _get_cells(rows, columns[0])
    return _extract_unnamed_column(rows, path)


def _extract_unnamed_column(rows: list[tuple[int, list[str]]], path: Path) -> list[Line]:
    (number, first_cells), later_rows = rows[0], rows[1:]
    if not later_rows and not any(cell.isdecimal() for cell in first_cells):
        return [(number, cell) for cell in first_cells]
    columns = _find_text_columns(later_rows or rows, range(max(len(cells) for _, cells in rows)))
    if len(columns) != 1:
        raise OvsegError(
            f"line {number} of {path} does not say which column has the class names: "
            "give that column the heading `name`"
        )
    if len(_find_text_columns(rows[:1], range(len(first_cells)))) > 1:
        return _get_cells(later_rows, columns[0])  # text above the numbers is a header
    (_, first), *others = cells = _get_cells(rows, columns[0])
    is_only_column = all(len([c for c in row if c]) == 1 for _, row in rows)
    if is_only_column and others and first[0].isupper() and all(n.islower() for _, n in others):
        raise OvsegError(
            f"line {number} of {path} may be a heading or a class: {first!r}. "
            "Give the column the heading `name`"
        )
    return cells


def _split_rows(lines: list[Line], path: Path) -> list[tuple[int, list[str]]]:
    """The delimiter is the one that splits the most rows."""
    tables = []
    for delimiter in "\t;,":
        reader = csv.reader(
            (f"{text}\n" for _, text in lines), delimiter=delimiter, skipinitialspace=True
        )
        try:
            tables.append(
                [(lines[reader.line_num - 1][0], list(map(trim_entry, r))) for r in reader]
            )
        except csv.Error as error:
            raise OvsegError(f"{path} is not valid CSV: {error}") from error
    rows = max(tables, key=lambda table: sum(len(cells) > 1 for _, cells in table))
    return [(number, cells) for number, cells in rows if any(cells)]


def _find_text_columns(rows: list[tuple[int, list[str]]], columns: Iterable[int]) -> list[int]:
    return [
        i for i in columns if not all(_NUMBER.fullmatch(cell) for _, cell in _get_cells(rows, i))
    ]


def _get_cells(rows: list[tuple[int, list[str]]], column: int) -> list[Line]:
    return [(number, cells[column]) for number, cells in rows if any(cells[column : column + 1])]


def _remove_list_markers(lines: list[Line], path: Path) -> list[str]:
    """Remove bullets or ids if every line has one. A name such as `18 wheeler` keeps its number."""
    texts = [text for _, text in lines]
    if texts and all(bullets := list(map(_BULLET.fullmatch, texts))):
        return [bullet[1] for bullet in bullets if bullet]
    for pattern in (_LEADING_NUMBER, _TRAILING_NUMBER):
        matches = [match for match in map(pattern.fullmatch, texts) if match]
        names_by_id = {int(match["number"]): match["name"] for match in matches}
        is_marked = pattern is _LEADING_NUMBER and all(match["mark"].strip() for match in matches)
        # `part 1` and `part 2` differ only by their numbers, which are therefore no ids.
        is_numbering = min(names_by_id, default=2) <= 1 and len(set(names_by_id.values())) > 1
        if (
            texts
            and len(names_by_id) == len(texts)
            and (is_marked or is_numbering or 0 in names_by_id)
        ):
            return [names_by_id[class_id] for class_id in sorted(names_by_id)]
    is_all_numbered = len(texts) > 1 and all(map(_LEADING_NUMBER.fullmatch, texts))
    for number, text in lines:
        match = _LEADING_NUMBER.fullmatch(text)
        has_id = match and (is_all_numbered or match["mark"].strip() or int(match["number"]) <= 1)
        if has_id or _BULLET.fullmatch(text) or text.endswith((":", "{")):
            raise _make_line_error(path, number, text)
    return texts


def _make_line_error(path: Path, number: int, line: str) -> OvsegError:
    return OvsegError(
        f"line {number} of {path} may be more than a class name: {line[:60]!r}. "
        "Give one bare name a line, or put the line in quotes if it is one phrase"
    )
