"""Recording which frames of a clip are damaged or missing."""

MAX_LISTED_RANGES = 20


class DamageLog:
    """Indices must be added in ascending order."""

    def __init__(self) -> None:
        self._frame_ranges: list[list[int]] = []
        self._gap_ranges: list[list[int]] = []

    def add_frame(self, index: int) -> None:
        _add_index(self._frame_ranges, index)

    def add_gap(self, index: int) -> None:
        """The decoder reorders frames, so the gap may be a few frames after `index`."""
        _add_index(self._gap_ranges, index)

    def format_warnings(self) -> list[str]:
        templates = (
            ("damaged frames: {}", self._frame_ranges),
            ("undecodable frames were skipped near frame {}", self._gap_ranges),
        )
        return [template.format(_format_ranges(ranges)) for template, ranges in templates if ranges]


def _add_index(ranges: list[list[int]], index: int) -> None:
    if ranges and index <= ranges[-1][1] + 1:
        ranges[-1][1] = index
    else:
        ranges.append([index, index])


def _format_ranges(ranges: list[list[int]]) -> str:
    listed = ranges[:MAX_LISTED_RANGES]
    text = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in listed)
    if omitted_count := len(ranges) - len(listed):
        return f"{text} and {omitted_count} more ranges up to {ranges[-1][1]}"
    return text
