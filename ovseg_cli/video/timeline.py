"""Turning a stream's timestamps into strictly increasing seconds since its first frame."""

import av
from av.container import InputContainer

# The limits beyond which FFmpeg's command removes a jump of the clock.
MAX_FORWARD_SECONDS, MAX_BACKWARD_SECONDS = 10.0, 0.1
_UNTIMED_FORMATS = ("avi", "h264", "hevc")  # these give timestamps in decoding order, or none


def has_timestamps(container: InputContainer) -> bool:
    return container.format.name not in _UNTIMED_FORMATS


def allows_clock_jumps(container: InputContainer) -> bool:
    """Whether the format, such as MPEG-TS or MPEG-PS, may restart its clock at any packet."""
    return bool(container.format.flags & av.format.Flags.ts_discont.value)


class Timeline:
    def __init__(
        self, container: InputContainer, frame_rate: float, *, is_live: bool = False
    ) -> None:
        self._has_timestamps = has_timestamps(container)
        self._allows_jumps = is_live or allows_clock_jumps(container)
        self._frame_seconds = 1 / frame_rate
        self._origin = 0.0
        self._seconds: float | None = None

    def add_frame(self, timestamp: float | None, waited_seconds: float = 0) -> float:
        """Return the time of the next frame. Time spent waiting for a live frame is no jump."""
        if self._seconds is None:
            self._origin, self._seconds = timestamp or 0.0, 0.0
            return self._seconds
        next_seconds = self._seconds + self._frame_seconds
        if self._has_timestamps and timestamp is not None:
            step = timestamp - self._origin - self._seconds
            max_step = MAX_FORWARD_SECONDS + waited_seconds
            if self._allows_jumps and not -MAX_BACKWARD_SECONDS <= step <= max_step:
                self._origin = timestamp - next_seconds
            elif step > 0:
                next_seconds = timestamp - self._origin
        self._seconds = next_seconds
        return next_seconds
