"""Flash Embedding Memory: each name is encoded once, and kept on disk by model and prompt."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress

import numpy as np

from ovseg_cli.core.class_names import normalize_class_name
from ovseg_cli.core.errors import OvsegError
from ovseg_cli.models.folder import ModelFolder
from ovseg_cli.models.manifest import GRAPHS
from ovseg_cli.models.text_encoder import MAX_TOKENS, TextEncoder

FILE_NAME = "text-memory-v1.sqlite"
VECTOR_BYTES = 512 * 4
NORM_TOLERANCE = 1e-4
_SCHEMA = """CREATE TABLE IF NOT EXISTS embeddings (
    model TEXT, prompt TEXT, vector BLOB NOT NULL, PRIMARY KEY (model, prompt))"""


def prompt_for(name: str) -> str:
    return f"a photo of a {normalize_class_name(name)}"  # 6 box AP better than the bare name


def embed_names(folder: ModelFolder, names: Sequence[str]) -> np.ndarray:
    """(names, 512). The text encoder is loaded only if some name is new."""
    model = GRAPHS["text"].digest
    known = _read_embeddings(folder, model, names)
    if new := [name for name in dict.fromkeys(names) if name not in known]:
        encoded = _encode(TextEncoder(folder), new)
        _write_embeddings(folder, model, encoded)
        known |= encoded
    return np.stack([known[name] for name in names])


def _read_embeddings(
    folder: ModelFolder, model: str, names: Sequence[str]
) -> dict[str, np.ndarray]:
    """Damaged rows are omitted, so that their names are encoded again."""
    if not (folder.path / FILE_NAME).exists():
        return {}
    query = "SELECT vector FROM embeddings WHERE model = ? AND prompt = ?"
    try:
        with closing(_connect(folder)) as cache:
            rows = {n: cache.execute(query, (model, prompt_for(n))).fetchone() for n in names}
    except sqlite3.DatabaseError as error:
        if _is_corruption(error):
            with suppress(OSError):
                (folder.path / FILE_NAME).unlink()
        return {}
    return {
        name: np.frombuffer(row[0], "<f4")
        for name, row in rows.items()
        if row and _is_unit_vector(row[0])
    }


def _is_corruption(error: sqlite3.DatabaseError) -> bool:
    return not isinstance(error, sqlite3.OperationalError)  # which is a lock or a permission


def _is_unit_vector(blob: object) -> bool:
    if not isinstance(blob, bytes) or len(blob) != VECTOR_BYTES:
        return False
    with np.errstate(all="ignore"):
        return bool(abs(np.linalg.norm(np.frombuffer(blob, "<f4")) - 1) < NORM_TOLERANCE)


def _encode(encoder: TextEncoder, names: Sequence[str]) -> dict[str, np.ndarray]:
    for name in names:
        if (excess := len(encoder.tokenize(prompt_for(name))) - MAX_TOKENS) > 0:
            raise OvsegError(
                f"the class {name!r} is too long for the text encoder, by {excess} "
                f"token{'s' * (excess > 1)}: use about ten short words at most"
            )
    return {name: encoder.encode(prompt_for(name)) for name in names}


def _write_embeddings(folder: ModelFolder, model: str, vectors: dict[str, np.ndarray]) -> None:
    rows = [(model, prompt_for(name), v.astype("<f4").tobytes()) for name, v in vectors.items()]
    # The directory or the database may be read-only, which only costs encoding the names again.
    with suppress(sqlite3.DatabaseError), closing(_connect(folder)) as cache, cache:
        cache.execute(_SCHEMA)
        cache.executemany("INSERT OR REPLACE INTO embeddings VALUES (?, ?, ?)", rows)


def _connect(folder: ModelFolder) -> sqlite3.Connection:
    return sqlite3.connect(folder.path / FILE_NAME, timeout=60)
