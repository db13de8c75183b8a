"""The training configuration, and reading it from TOML."""

import tomllib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.training.network.parts import Parts

MAX_VALIDATION_COUNT, MIN_VALIDATION_INTERVAL = 20, 50


@dataclass(frozen=True)
class Recipe:
    """The defaults adapt the shipped network to new footage on a laptop."""

    steps: int = 1000
    clips: int = 4  # in a batch
    frames: int = 8  # in a clip, the keyframe included
    width: int = 384
    height: int = 224
    rate: float = 3e-4
    cooling: float = 0.6  # the last share of the steps, over which the rate falls to zero
    seed: int = 0

    def __post_init__(self) -> None:
        rules = {
            "steps and clips must be at least 1": min(self.steps, self.clips) >= 1,
            "frames must be at least 2": self.frames >= 2,
            "width and height must be multiples of 32, from 64 up": all(
                side >= 64 and side % 32 == 0 for side in (self.width, self.height)
            ),
            "rate and cooling must be above 0 and at most 1": all(
                0 < share <= 1 for share in (self.rate, self.cooling)
            ),
            "seed must not be negative": self.seed >= 0,
        }
        for rule, holds in rules.items():
            if not holds:
                raise OvsegError(rule)

    def is_validation_step(self, steps_done: int) -> bool:
        """By step and not by time, so that a resumed run selects the same weights."""
        interval = max(MIN_VALIDATION_INTERVAL, self.steps // MAX_VALIDATION_COUNT)
        return steps_done % interval == 0 or steps_done == self.steps

    def compute_rate(self, step: int) -> float:
        warming = min(100, self.steps / 10)
        return self.rate * min((step + 1) / warming, 1, (1 - step / self.steps) / self.cooling)


def read_configuration(path: Path) -> tuple[Recipe, Parts | None]:
    """A `[parts]` table asks for a new network; without one, an existing network is adapted."""
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise OvsegError(f"{path} is not UTF-8 TOML: {error}") from error
    if unknown := tables.keys() - {"recipe", "parts"}:
        raise OvsegError(f"{path} may hold only [recipe] and [parts], not {min(unknown)}")
    parts = _override(Parts(), tables["parts"], path) if "parts" in tables else None
    recipe = Recipe() if parts is None else Recipe(rate=3e-3)
    return _override(recipe, tables.get("recipe", {}), path), parts


def _override[Table: (Recipe, Parts)](defaults: Table, given: Any, path: Path) -> Table:
    if not isinstance(given, dict):
        raise OvsegError(f"in {path}, recipe and parts must be tables")
    for name, value in given.items():
        if name not in vars(defaults):
            raise OvsegError(f"{path} sets {name}, which is not one of {', '.join(vars(defaults))}")
        kind = type(vars(defaults)[name])
        if type(value) is not kind and (type(value), kind) != (int, float):
            raise OvsegError(f"in {path}, {name} must be of type {kind.__name__}")
    return replace(defaults, **given)
