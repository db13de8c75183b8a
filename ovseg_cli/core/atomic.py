"""Writing files so that a half-written one never stands under its final name."""

import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ovseg_cli.core.errors import OvsegError

_PARTIAL = ".ovseg-partial-"
RETRY_DELAYS_SECONDS = (0.05, 0.15, 0.4, 0.9)


class FileInUseError(OvsegError):
    """Windows cannot replace a file that another program, such as a spreadsheet, has open."""


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a hidden sibling of `path`, which takes its place if the block succeeds.

    The block may make it a file, or a directory if `path` does not exist.
    """
    partial = make_partial_path(path)
    try:
        yield partial
        if not partial.is_dir():
            with partial.open("rb+") as written:
                os.fsync(written.fileno())
        replace_file(partial, path)
    finally:
        remove(partial)


def replace_file(source_path: Path, target_path: Path) -> None:
    """`Path.replace`, with retries, since virus scanners and indexers open new files briefly."""
    for delay in RETRY_DELAYS_SECONDS:
        with suppress(PermissionError):
            source_path.replace(target_path)
            return
        time.sleep(delay)
    try:
        source_path.replace(target_path)
    except PermissionError as error:
        raise FileInUseError(
            f"cannot replace {target_path}, which is open in another program or read-only: "
            "close it and run the same command again"
        ) from error


def remove(path: Path) -> None:
    """A file or a folder, if it is there. A folder is never seen half emptied."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path.rename(make_partial_path(path)))
    else:
        path.unlink(missing_ok=True)


def make_partial_path(path: Path) -> Path:
    """Return an unused sibling of `path` that `remove_partials` deletes."""
    return path.with_name(f"{_PARTIAL}{uuid.uuid4().hex}{path.suffix}")


def remove_partials(folder: Path) -> None:
    """Delete what killed writers left behind. The caller must hold the folder's lock."""
    for leftover in list(folder.glob(f"{_PARTIAL}*")):
        remove(leftover)


@contextmanager
def claiming(folder: Path) -> Iterator[None]:
    """Create an output folder, keep other runs out of it, and clear up after killed ones."""
    lock = FileLock(folder / ".ovseg.lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise OvsegError(f"another ovseg is writing to {folder}") from error
    except OSError as error:
        reason = "it is a file" if folder.is_file() else error.strerror
        raise OvsegError(f"cannot write to the folder {folder}: {reason}") from error
    try:
        remove_partials(folder)
        yield
    finally:
        lock.release()
