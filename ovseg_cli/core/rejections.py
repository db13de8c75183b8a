"""What a clip's labels leave out, so that the summary can say so. Field names are stored keys."""

from dataclasses import dataclass, field
from typing import Any, Self


@dataclass(frozen=True)
class BestClassMatch:
    score: float  # the probability of a class's best detection
    rival: str | None = None  # a name that matched it better


@dataclass
class RejectionStats:
    closest: dict[str, BestClassMatch] = field(default_factory=dict)
    refused: dict[str, float] = field(default_factory=dict)  # the best score under a threshold
    crowded_frames: int = 0  # on which `max_objects` dropped something
    small_masks: int = 0

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        stats = cls(**values)
        matches = values.get("closest", {}).items()
        stats.closest = {name: BestClassMatch(m["score"], m["rival"]) for name, m in matches}
        return stats

    def add_candidate(self, label: str, score: float, rival: str | None) -> None:
        if label not in self.closest or score > self.closest[label].score:
            self.closest[label] = BestClassMatch(score, rival)

    def add_refusal(self, label: str, score: float) -> None:
        self.refused[label] = max(score, self.refused.get(label, 0))

    def add(self, other: RejectionStats) -> None:
        for label, match in other.closest.items():
            self.add_candidate(label, match.score, match.rival)
        for label, score in other.refused.items():
            self.add_refusal(label, score)
        self.crowded_frames += other.crowded_frames
        self.small_masks += other.small_masks
