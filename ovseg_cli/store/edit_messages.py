"""Tracks and frames as an edit's message names them."""

from collections.abc import Collection, Sequence

from ovseg_cli.core.results import FrameSpan

MAX_LISTED_TRACKS, MAX_LISTED_SPANS = 20, 8  # `EditResult` has all of them


def format_tracks(tracks: Collection[int]) -> str:
    if not 0 < len(tracks) <= MAX_LISTED_TRACKS:
        return f"{len(tracks):,} tracks"
    return f"track{'s' * (len(tracks) > 1)} {', '.join(map(str, tracks))}"


def format_spans(spans: Sequence[FrameSpan]) -> str:
    if len(spans) > MAX_LISTED_SPANS:
        return f"{len(spans)} ranges of frames from {spans[0][0]} to {spans[-1][1]}"
    parts = [str(first) if first == last else f"{first} to {last}" for first, last in spans]
    return f"frame{'s' * (spans[0][0] != spans[-1][1])} {', '.join(parts)}"
