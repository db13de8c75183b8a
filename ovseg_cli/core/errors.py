"""The one exception that the command line shows without a traceback, and wording for others."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager


class OvsegError(Exception):
    """A problem that the user can fix. The message is one line and names the cause."""


EXPECTED = (OvsegError, OSError, sqlite3.DatabaseError)


def describe(error: BaseException) -> str:
    message = str(error) if isinstance(error, EXPECTED) else f"{type(error).__name__}: {error}"
    if isinstance(error, OSError) and error.strerror:
        message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return " ".join(message.splitlines())


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise missing_extra(error.name, extra) from error


def missing_extra(module: str | None, extra: str) -> OvsegError:
    return OvsegError(
        f"{module} is not installed: reinstall ovseg with its `{extra}` extra, "
        f"as in `uv run --extra {extra} ovseg ...` or `pip install '.[{extra}]'`"
    )
