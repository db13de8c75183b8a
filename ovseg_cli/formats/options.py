"""The options of an export. The field names are stored keys."""

from dataclasses import dataclass, replace
from typing import Self

from ovseg_cli.core.errors import OvsegError


@dataclass(frozen=True)
class ExportOptions:
    min_score: float = 0.0  # accepted tracks are exempt
    classes: tuple[str, ...] = ()  # empty means all
    min_length: int = 1  # in frames on which the track has a mask
    every: int = 1  # of the labelled frames
    frames: bool = False  # write the images too
    accepted: bool = False  # only clips that a person has fully checked
    clips: tuple[str, ...] = ()  # empty means all
    val_clips: tuple[str, ...] = ()  # empty keeps the current split
    tolerance: float | None = None  # of polygons, in pixels; None scales with the object
    trails: float = 0.0  # the seconds of each track's path that overlays show

    def __post_init__(self) -> None:
        for name in ("classes", "clips", "val_clips"):
            names = getattr(self, name)
            object.__setattr__(self, name, (names,) if isinstance(names, str) else tuple(names))
        for name, minimum in (("min_score", 0), ("every", 1), ("tolerance", 0), ("trails", 0)):
            if (value := getattr(self, name)) is not None and not value >= minimum:
                raise OvsegError(f"{name} is {value}, but must be at least {minimum}")

    @property
    def filters(self) -> Self:
        """These options, with only the fields that select clips, frames or tracks."""
        return replace(self, frames=False, val_clips=(), tolerance=None, trails=0.0)

    def format_filters(self) -> str:
        """Return the filters as command-line options, or "" if there is none."""
        flags = (
            (self.accepted, "--accepted"),
            (self.clips, f"--clip {','.join(self.clips)}"),
            (self.classes, f"--classes {','.join(self.classes)}"),
            (self.min_score, f"--min-score {self.min_score:g}"),
            (self.min_length > 1, f"--min-length {self.min_length}"),
            (self.every > 1, f"--every {self.every}"),
        )
        return " ".join(flag for is_set, flag in flags if is_set)


NO_FILTER = ExportOptions()
