"""Recognizing a contact sheet that ovseg wrote, by a digest of the image in its own metadata."""

import hashlib
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

_PNG_MAGIC = b"\x89PNG"
# Where the signature goes: after a PNG's IHDR chunk, or after a JPEG's JFIF segment.
_PNG_OFFSET, _JPEG_OFFSET = 33, 20
# Up to 0.2.0 sheets were unsigned. Later ones have another background, so these do not match them.
_LEGACY_BACKGROUND, _LEGACY_CELL_WH, _LEGACY_MARGIN = 32, (646, 670), 3
_JPEG_TOLERANCE = 4


def sign_sheet(encoded: bytes) -> bytes:
    """Return the PNG or JPEG `encoded` with a comment that contains its digest."""
    offset, signature = _make_signature(encoded)
    return encoded[:offset] + signature + encoded[offset:]


def is_unmodified_sheet(path: Path) -> bool:
    if not path.is_file():
        return False
    content = path.read_bytes()
    offset, signature = _make_signature(content)
    unsigned = content[:offset] + content[offset + len(signature) :]
    return sign_sheet(unsigned) == content or _has_legacy_layout(path)


def _make_signature(encoded: bytes) -> tuple[int, bytes]:
    """Return the offset and the bytes of a chunk or segment whose length is constant."""
    comment = f"ovseg preview sha256:{hashlib.sha256(encoded).hexdigest()}".encode()
    if not encoded.startswith(_PNG_MAGIC):
        return _JPEG_OFFSET, b"\xff\xfe" + (len(comment) + 2).to_bytes(2) + comment
    chunk = b"tEXtComment\0" + comment
    return _PNG_OFFSET, (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4)


def _has_legacy_layout(path: Path) -> bool:
    """Return whether it is a grid of whole cells, with the background in its margins."""
    try:
        with Image.open(path) as image:
            if image.width % _LEGACY_CELL_WH[0] and image.height % _LEGACY_CELL_WH[1]:
                return False
            pixels = np.asarray(image.convert("L"), np.int16)
    except OSError, Image.DecompressionBombError:
        return False
    margins = pixels[:, :_LEGACY_MARGIN], pixels[:, -_LEGACY_MARGIN:], pixels[-_LEGACY_MARGIN:]
    return all(np.abs(margin - _LEGACY_BACKGROUND).mean() < _JPEG_TOLERANCE for margin in margins)
