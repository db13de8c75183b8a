"""Our trained fast network's file, whose stages run one at a time."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from onnxruntime import InferenceSession

from ovseg_cli.core.files import file_digest
from ovseg_cli.models.checksums import Integrity, check_integrity, write_with_checksum
from ovseg_cli.models.folder import ModelFolder
from ovseg_cli.models.resident import run_resident

FORMAT_KEY, FORMAT_VERSION, FORMAT_VERSIONS = "ovseg_aggregator", "2", ("1", "2")
SIZE_MULTIPLE = 32
CROP_SIDES = (48, 64, 96, 128, 160)

Arrays = dict[str, np.ndarray]


class Aggregator:
    """Stateless. Each object's memory is a dictionary of arrays that the caller keeps."""

    def __init__(self, path: Path, models: ModelFolder) -> None:
        self._path, self._models = path, models
        self._digest = file_digest(path)[:12]
        self._sessions: dict[str, InferenceSession] = {}
        # Version 1 sees whole frames only. Stage names are plain text in the file.
        self.has_crop_stages = b"forecast/" in path.read_bytes()
        self._get_session("forecast" if self.has_crop_stages else "encode")  # refuses a bad file

    def run_stage(
        self,
        stage: str,
        shared: Arrays,
        memories: Sequence[Arrays] = (),
        *,
        resident: bool = False,
    ) -> Arrays:
        """Each input is taken by name from `shared`, or else stacked from `memories`.

        `resident` outputs stay on a GPU.
        """

        def gather_input(name: str) -> np.ndarray:
            return shared[name] if name in shared else np.array([each[name] for each in memories])

        session = self._get_session(stage)
        feed = {
            each.name: gather_input(each.name.partition("/")[2]) for each in session.get_inputs()
        }
        names = (each.name.partition("/new_")[2] for each in session.get_outputs())
        results = run_resident(session, feed) if resident else session.run(None, feed)
        return dict(zip(names, results, strict=True))

    def update_memories(
        self, stage: str, shared: Arrays, memories: Sequence[Arrays]
    ) -> list[Arrays]:
        """Copies of `memories`, each with its row of the stage's outputs."""
        outputs = self.run_stage(stage, shared, memories)
        return [
            memory | {name: rows[index] for name, rows in outputs.items()}
            for index, memory in enumerate(memories)
        ]

    def _get_session(self, stage: str) -> InferenceSession:
        if stage not in self._sessions:
            self._sessions[stage] = self._open_stage(stage)
        return self._sessions[stage]

    def _open_stage(self, stage: str) -> InferenceSession:
        """The stage is cached, because importing `onnx` would add half to the start-up time."""
        cache_path = self._models.path / f"aggregator-{self._digest}-{stage}.onnx"
        if check_integrity(cache_path) is Integrity.VERIFIED:
            return self._models.open_file(cache_path)
        from ovseg_cli.models.stages import extract_stage

        content = extract_stage(self._path, stage)
        # The directory may be read-only.
        with suppress(OSError), self._models.locked(), write_with_checksum(cache_path) as partial:
            partial.write_bytes(content)
        return self._models.device.open(content)
