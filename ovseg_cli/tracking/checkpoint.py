"""Saving an engine's state without pickle."""

import json
from dataclasses import fields, is_dataclass
from io import BytesIO
from typing import Any

import numpy as np

from ovseg_cli.core.masks import SoftMask
from ovseg_cli.core.rejections import BestClassMatch, RejectionStats
from ovseg_cli.tracking.appearance import Appearance
from ovseg_cli.tracking.cuts import SceneRegistry
from ovseg_cli.tracking.evidence import Evidence
from ovseg_cli.tracking.frame_buffer import BufferedFrame, MaskEstimate
from ovseg_cli.tracking.online import OnlineLinker, OnlineTrack
from ovseg_cli.tracking.scheduler import Scheduler
from ovseg_cli.tracking.state import TrackerState
from ovseg_cli.tracking.summary import Observations, TrackletSummary
from ovseg_cli.tracking.tracklet import Tracklet
from ovseg_cli.tracking.working_frame import WorkingFrame
from ovseg_cli.video.frames import Frame

# Class and field names are the stored keys, so a change to them needs a new version.
VERSION = 4
_TYPES = {
    kind.__name__: kind
    for kind in (
        *(TrackerState, Scheduler, SceneRegistry, Tracklet, Observations, Appearance, Evidence),
        *(Frame, WorkingFrame, BufferedFrame, MaskEstimate, SoftMask),
        *(OnlineLinker, OnlineTrack, TrackletSummary, RejectionStats, BestClassMatch),
    )
}


def encode_checkpoint(state: TrackerState, linker: OnlineLinker) -> bytes:
    arrays: dict[str, Any] = {}
    names: dict[int, str] = {}

    def describe(value: Any) -> Any:
        if is_dataclass(value):
            kept = {f.name: describe(getattr(value, f.name)) for f in fields(value) if f.repr}
            return {"$type": type(value).__name__, **kept}
        if isinstance(value, dict):  # as pairs, because JSON's keys are all text
            return {"$pairs": [[key, describe(item)] for key, item in value.items()]}
        if isinstance(value, list):
            return [describe(item) for item in value]
        if isinstance(value, np.ndarray | np.generic):
            name = names.setdefault(id(value), str(len(names)))  # some arrays are shared
            arrays[name] = value
            return {"$array": name}
        return value

    layout, file = json.dumps(describe([state, linker])), BytesIO()
    np.savez(file, version=VERSION, layout=layout.encode(), **arrays)
    return file.getvalue()


def decode_checkpoint(saved: bytes) -> tuple[TrackerState, OnlineLinker] | None:
    """Return None if it has another version; the clip must then start again."""
    arrays = dict(np.load(BytesIO(saved)))
    if arrays["version"] != VERSION:
        return None

    def rebuild(entry: dict[str, Any]) -> Any:
        if "$type" in entry:
            return _TYPES[entry.pop("$type")](**entry)
        return dict(entry["$pairs"]) if "$pairs" in entry else arrays[entry["$array"]][()]

    state, linker = json.loads(arrays["layout"].item(), object_hook=rebuild)
    return state, linker
