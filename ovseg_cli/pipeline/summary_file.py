"""`summary.csv`: one row for each clip of an output directory."""

import csv
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING

from ovseg_cli.core.atomic import FileInUseError
from ovseg_cli.core.errors import EXPECTED, describe
from ovseg_cli.core.files import file_digest
from ovseg_cli.formats.spreadsheet import CSV_TEXT, as_text
from ovseg_cli.store.managed_output import ROOT, ManagedOutput
from ovseg_cli.store.output_directory import OutputDirectory, lock_briefly
from ovseg_cli.store.track_store import TrackStore

if TYPE_CHECKING:  # these import NumPy, and an edit must start quickly
    from ovseg_cli.store.clip_state import ClipState
    from ovseg_cli.store.index import Index

LABELLED, UNCHANGED, FAILED = "labelled", "already labelled", "failed"


@dataclass
class Row:
    clip: str
    state: str  # in the latest run of `segment`
    frames: int = 0
    keyframes: int = 0
    tracks: int = 0
    error: str = ""
    warnings: str = ""
    source: str = ""  # relative to the output directory


HEADINGS = [column.name for column in fields(Row)]


def write_summary(
    out: OutputDirectory,
    index: Index,
    states: Mapping[str, ClipState],
    store_errors: Mapping[str, str],
) -> list[Row]:
    rows = []
    for name in index.clips | dict(store_errors):
        rows.append(row := Row(name, UNCHANGED, error=store_errors.get(name, "")))
        if entry := index.clips.get(name):
            row.state, row.error = entry.state or UNCHANGED, row.error or entry.error
            row.source = entry.relative_path or out.make_relative(entry.source.path)
        if name in states and name not in store_errors:
            state = states[name]
            row.frames, row.keyframes = state.frame_count, state.keyframe_count
            row.tracks, row.warnings = len(state.labels), "; ".join(state.warnings)
        row.state = FAILED if row.error else row.state
    known_cells = [HEADINGS, *map(_format_row, rows)]
    rows = [row for row in rows if row.clip in states or row.error]  # others are unfinished
    cells = [HEADINGS, *map(_format_row, rows)]
    with _warn_on_failure(out, (FileInUseError,)), lock_briefly(out.store_directory):
        output = ManagedOutput(out, out.summary)
        if not output.has_manifest and _is_earlier_version(_read_cells(out), known_cells):
            output.adopt_files({ROOT: file_digest(out.summary)})
        if not output.is_unmodified() or _read_cells(out) != cells:
            _write_cells(output, cells)
    return rows


def refresh_summary(out: OutputDirectory, index: Index, states: Mapping[str, ClipState]) -> None:
    """Rewrite the summary, if there is one. `states` may be outdated. A failure is a warning."""
    from ovseg_cli.store.clip_state import refresh_clip_states

    with _warn_on_failure(out):
        if out.summary.exists():
            errors = dict(index.store_errors)
            states = refresh_clip_states(out, index.finished(out), states, errors)
            write_summary(out, index, states, errors)


def update_summary_row(out: OutputDirectory, name: str) -> None:
    """As `refresh_summary` after an edit of one clip. It needs no lock on the directory."""
    with _warn_on_failure(out):
        if out.summary.exists() and not _patch_row(out, name):
            from ovseg_cli.store.index import Index

            refresh_summary(out, Index.load(out), {})


@contextmanager
def _warn_on_failure(
    out: OutputDirectory, error_types: tuple[type[Exception], ...] = EXPECTED
) -> Iterator[None]:
    try:
        yield
    except error_types as error:
        message = "Warning: %s is outdated until the next `ovseg export`: %s"
        logging.getLogger("ovseg").warning(message, out.summary, describe(error))


def check_summary_target(out: OutputDirectory) -> None:
    if out.summary.exists():
        with out.summary.open(**CSV_TEXT) as file:
            if file.readline(200).rstrip() != ",".join(HEADINGS):
                out.require_overwrite(f"{out.summary} is not a summary as ovseg writes it")


def _patch_row(out: OutputDirectory, name: str) -> bool:
    """Return False if the file is not as ovseg wrote it, or has no row for the clip."""
    with lock_briefly(out.store_directory):
        if not (output := ManagedOutput(out, out.summary)).is_unmodified():
            return False
        with TrackStore(out.store(name)) as store:
            counts = *store.count_frames(), len(store.tracks())
        for row in (cells := _read_cells(out))[1:]:
            if row[0] == as_text(name):
                if row[2:5] != (new := list(map(str, counts))):
                    row[2:5] = new
                    _write_cells(output, cells)
                return True
    return False


def _format_row(row: Row) -> list[str]:
    return [str(as_text(cell)) for cell in vars(row).values()]


def _read_cells(out: OutputDirectory) -> list[list[str]]:
    try:
        with out.summary.open(**CSV_TEXT) as file:
            return list(csv.reader(file))
    except FileNotFoundError, IsADirectoryError, csv.Error:
        return []


def _write_cells(output: ManagedOutput, cells: list[list[str]]) -> None:
    with output.write() as partial, partial.open("w", **CSV_TEXT) as file:
        csv.writer(file).writerows(cells)


def _is_earlier_version(old: list[list[str]], new: list[list[str]]) -> bool:
    """Return whether a summary without a manifest, as 0.2.0 wrote it, has nothing of the user's.

    A clip's state, counts and source path may have changed since.
    """

    def get_constant_cells(row: list[str]) -> tuple[object, ...]:
        return len(row), *row[:1], *row[5:7]

    return bool(old) and set(map(get_constant_cells, old)) <= set(map(get_constant_cells, new))
