"""The masks of one keyframe, none of which repeats another."""

from ovseg_cli.core.masks import RasterMask
from ovseg_cli.core.settings import CONTAINED_FRACTION, SAME_OBJECT_IOU


class Deduplicator:
    def __init__(self) -> None:
        self._members: list[tuple[RasterMask, str]] = []

    def add_mask(self, mask: RasterMask, label: str) -> None:
        self._members.append((mask, label))

    def is_distinct(self, mask: RasterMask, label: str, *, is_established: bool = False) -> bool:
        """False for a copy of a member, and for a new part or group of members of its class."""
        covered_area = 0
        for other, other_label in self._members:
            if not (shared := mask.count_shared(other)):
                continue
            if shared > SAME_OBJECT_IOU * (mask.area + other.area - shared):
                return False
            if other_label == label and not is_established:
                covered_area += shared
                is_group = shared > CONTAINED_FRACTION * other.area
                is_group &= shared > (1 - CONTAINED_FRACTION) * mask.area
                if is_group or covered_area > CONTAINED_FRACTION * mask.area:
                    return False
        return True
