"""Fetching the pinned checkpoints."""

from functools import lru_cache
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.files import file_digest
from ovseg_cli.models.manifest import Checkpoint

_digest_once = lru_cache(file_digest)


def is_cached(checkpoint: Checkpoint, file_name: str) -> bool:
    """Whether `fetch` would succeed without the network."""
    path = try_to_load_from_cache(checkpoint.repository, file_name, revision=checkpoint.revision)
    return isinstance(path, str) and _digest_once(Path(path)) == checkpoint.sha256[file_name]


def fetch(checkpoint: Checkpoint, file_name: str) -> Path:
    """Download into the hub's cache, which draws its own progress bar, and verify."""
    try:
        path = Path(hf_hub_download(checkpoint.repository, file_name, revision=checkpoint.revision))
    except Exception as error:  # the hub client passes on many libraries' errors
        reason = str(error).strip().partition("\n")[0]
        raise OvsegError(
            f"cannot download {checkpoint.repository} ({reason}). To work offline, run "
            "`ovseg models --prepare --models DIR` on a connected machine and copy DIR here"
        ) from error
    if _digest_once(path) != checkpoint.sha256[file_name]:
        raise OvsegError(f"{path.resolve()} is damaged (wrong checksum): delete it and run again")
    return path
