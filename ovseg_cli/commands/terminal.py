"""Progress bars and tables. Markup is off, so that users' text stays text."""

import errno
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from rich import box, progress
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

MAX_NOTES = 10


class _PipeAwareConsole(Console):
    """Rich exits quietly when its pipe's reader has gone, but Windows reports that as EINVAL."""

    def _write_buffer(self) -> None:
        try:
            super()._write_buffer()
        except OSError as error:
            if sys.platform == "win32" and error.errno == errno.EINVAL:
                raise BrokenPipeError from error
            raise


results = _PipeAwareConsole(markup=False, emoji=False, highlight=False)
messages = _PipeAwareConsole(stderr=True, markup=False, emoji=False, highlight=False)


def printable(value: object) -> str:
    """File names may hold bytes, and class names letters, that the terminal cannot show."""
    return str(value).encode(results.encoding, "replace").decode(results.encoding)


def warn(message: str) -> None:
    messages.print(f"Warning: {printable(message)}", soft_wrap=True)


def print_note(message: str) -> None:
    messages.print(f"Note: {printable(message)}.", soft_wrap=True)


def print_notes(exports: Mapping[Path, list[str]]) -> None:
    """A note that several exports share is printed once."""
    names_by_note: dict[str, list[str]] = {}
    for path, notes in exports.items():
        rest = [f"and {len(notes) - MAX_NOTES} more"] * (len(notes) > MAX_NOTES)
        for note in notes[:MAX_NOTES] + rest:
            names_by_note.setdefault(note, []).append(path.name)
    for note, names in names_by_note.items():
        results.print(printable(f"Note on {', '.join(names)}: {note}."), soft_wrap=True)


def print_table(headings: list[str], rows: Iterable[Iterable[object]]) -> None:
    columns = (Column(heading, overflow="fold") for heading in headings)
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, show_header=any(headings))
    for row in rows:
        table.add_row(*map(printable, row))
    results.print(table)


class _Rate(progress.ProgressColumn):
    def render(self, task: progress.Task) -> Text:
        seconds = task.finished_time or task.elapsed
        return Text(f"{task.completed / seconds:.1f} {task.fields['unit']}/s" if seconds else "")


def new_bar() -> progress.Progress:
    """Its tasks need a `unit` field."""
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        _Rate(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=messages,
        refresh_per_second=2,
    )


@contextmanager
def metered(task: str, total: int, unit: str = "frames") -> Iterator[Callable[[int], None]]:
    """Show a bar, and yield the function that advances it. `total` may be an estimate."""
    with new_bar() as bar:
        task_id = bar.add_task(task, total=total, unit=unit)
        yield partial(bar.advance, task_id)
        bar.update(task_id, total=bar.tasks[0].completed)


def watch[T](task: str, unit: str, items: list[T]) -> Iterator[T]:
    with metered(task, len(items), unit) as advance:
        for item in items:
            yield item
            advance(1)


def watch_preparing(names: list[str]) -> Iterator[str]:
    messages.print("First use: fetching the published checkpoints (770 MB) and preparing them.")
    return watch("Preparing", "models", names)
