"""What is bundled in `weights/`, and which published checkpoints complete it."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import ovseg_weights

WEIGHTS = Path(ovseg_weights.__file__).parent
BUNDLED_AGGREGATOR = WEIGHTS / "aggregator.onnx"
BUNDLED_TRAINABLE = WEIGHTS / "aggregator.safetensors"
# An own tensor replaces the published one of its name, and the product of a pair with these
# endings is added to it.
FACTORS = (".left", ".right")


@dataclass(frozen=True)
class Checkpoint:
    repository: str
    revision: str
    licence: str
    sha256: dict[str, str]


@dataclass(frozen=True)
class Graph:
    """An ONNX graph bundled without the tensors of its checkpoint."""

    name: str
    checkpoint: Checkpoint
    int8: bool
    keep_float: str | None  # a pattern for the tensors that int8 would damage
    fp16: bool = field(default=False, repr=False)  # on CUDA
    adapted: bool = field(default=False, repr=False)  # some tensors are our own

    @property
    def path(self) -> Path:
        return WEIGHTS / f"{self.name}.onnx"

    @property
    def own_tensors(self) -> Path:
        return self.path.with_suffix(".safetensors")

    @cached_property
    def digest(self) -> str:
        """Changes whenever the prepared model would."""
        own = self.own_tensors.read_bytes() if self.adapted else b""
        return hashlib.sha256(self.path.read_bytes() + repr(self).encode() + own).hexdigest()[:12]


_manifest = json.loads((WEIGHTS / "manifest.json").read_bytes())
CHECKPOINTS = {name: Checkpoint(**entry) for name, entry in _manifest["checkpoints"].items()}
GRAPHS = {
    name: Graph(
        name,
        CHECKPOINTS[entry["checkpoint"]],
        entry["int8"],
        entry.get("keep_float"),
        entry.get("fp16", False),
        entry.get("adapted", False),
    )
    for name, entry in _manifest["graphs"].items()
}
