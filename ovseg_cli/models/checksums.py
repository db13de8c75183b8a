"""Checksum files that expose a prepared model whose bytes have changed.

CRC-32 is enough against accidental damage, and takes under 0.1 s for 100 MB.
"""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from pathlib import Path

from ovseg_cli.core.atomic import write_atomically

CHUNK_BYTES = 1 << 20


class Integrity(Enum):
    VERIFIED = auto()
    UNVERIFIED = auto()  # it has no checksum file: ovseg 0.2.0 wrote none
    DAMAGED = auto()
    MISSING = auto()


def check_integrity(path: Path) -> Integrity:
    if not path.is_file():
        return Integrity.MISSING
    try:
        expected = _get_checksum_path(path).read_bytes().strip()
    except FileNotFoundError:
        return Integrity.UNVERIFIED
    return Integrity.VERIFIED if _compute_checksum(path) == expected else Integrity.DAMAGED


def record_checksum(path: Path, content_path: Path | None = None) -> None:
    """Write the checksum file of `path`, for the bytes of `content_path` if given."""
    with write_atomically(_get_checksum_path(path)) as partial:
        partial.write_bytes(_compute_checksum(content_path or path) + b"\n")


@contextmanager
def write_with_checksum(path: Path) -> Iterator[Path]:
    """Like `replacing`. The checksum is written first, so `path` never appears without it."""
    with write_atomically(path) as partial:
        yield partial
        record_checksum(path, partial)


def _get_checksum_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.crc32")


def _compute_checksum(path: Path) -> bytes:
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            checksum = zlib.crc32(chunk, checksum)
    return b"%08x" % checksum
