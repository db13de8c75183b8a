"""Telling a store that cannot be read from one that is only locked."""

import sqlite3
import zlib
from collections.abc import Mapping
from pathlib import Path

from ovseg_cli.core.errors import OvsegError

# What decoding a damaged value raises. SQLite has no checksums, so it returns such values.
DECODING_ERRORS = (zlib.error, ValueError, LookupError, TypeError, AttributeError)


class UnreadableStoreError(OvsegError):
    """The store is damaged, inaccessible or of a newer format. Other clips are unaffected."""


def make_damage_error(path: Path, cause: object) -> UnreadableStoreError:
    detail = " ".join(str(cause).split())[:120]
    return UnreadableStoreError(
        f"{path} is damaged ({detail}): restore it, or label its clip again with --overwrite"
    )


def translate_read_error(path: Path, error: Exception) -> OvsegError:
    """Return the error to raise for `error`, which was raised while reading the store at `path`."""
    code = get_result_code(error)
    if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
        return OvsegError(f"{path} is locked by another program: try again when that has finished")
    if code in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY):
        return UnreadableStoreError(f"{path} cannot be read ({error})")
    return make_damage_error(path, error)


def raise_store_errors(errors: Mapping[str, str]) -> None:
    """Raise one error for the stores that a command skipped, if there are any."""
    if errors:
        raise UnreadableStoreError("; ".join(errors.values()))


def get_result_code(error: BaseException) -> int:
    """Return SQLite's primary result code, or 0 if SQLite did not report `error`."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
