"""Digests, stamps and URIs of files."""

import hashlib
import json
import os
from pathlib import Path, PurePath
from urllib.parse import quote


def file_digest(*paths: Path) -> str:
    """SHA-256 of the files' contents, end to end."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


def file_stamp(*paths: Path) -> str:
    """Quick. While it stays the same so does the digest, but a copy gets a new one."""
    statuses = (path.stat() for path in paths)
    return value_digest([(s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in statuses])


def value_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def make_sqlite_uri(absolute_path: PurePath) -> str:
    """Unlike `Path.as_uri`, put a UNC path's server in the URI's path: SQLite rejects a host."""
    posix_path = absolute_path.as_posix()
    root = "" if posix_path.startswith("/") else "/"  # before a drive letter
    return f"file://{root}{quote(os.fsencode(posix_path), safe='/:')}"
