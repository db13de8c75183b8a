"""A disk cache of a network's outputs, so that a change of logic is scored without running it."""

import hashlib
import time
from pathlib import Path
from typing import Any

import numpy as np

from ovseg_cli.core.atomic import write_atomically


class CachedSession:
    """Stands in for an `InferenceSession` on the CPU. `directory` must be specific to its model."""

    def __init__(self, session: Any, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self._session, self._directory = session, directory
        self.saved_seconds = 0.0  # core time that the cached results took to compute

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)

    def run(self, output_names: None, feed: dict[str, np.ndarray]) -> list[np.ndarray]:
        start, digest = time.process_time(), hashlib.sha256()
        for array in feed.values():
            digest.update(repr(array.shape).encode() + array.tobytes())
        path = self._directory / f"{digest.hexdigest()}.npz"
        if path.exists():
            with np.load(path) as saved:
                seconds, *outputs = saved.values()
            self.saved_seconds += float(seconds) - (time.process_time() - start)
            return outputs
        outputs = self._session.run(output_names, feed)
        with write_atomically(path) as partial:
            np.savez(partial, time.process_time() - start, *outputs)
        return outputs
