"""What commands over a whole directory need of each store, read in one visit."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ovseg_cli.core.rejections import RejectionStats
from ovseg_cli.store.check import check_store
from ovseg_cli.store.errors import UnreadableStoreError
from ovseg_cli.store.fingerprints import Fingerprint, upgrade_fingerprint
from ovseg_cli.store.layers import Layer, read_layers
from ovseg_cli.store.output_directory import RECORDINGS, OutputDirectory
from ovseg_cli.store.track_store import TrackStore

_RECORDING_PATH = re.compile(rf"{RECORDINGS}[/\\]live-[\d-]+\.mp4$")
_UPDATE_COUNT_QUERY = "SELECT count(*) FROM edits WHERE kind IN ('render', 'replace')"


@dataclass(frozen=True)
class ClipState:
    fingerprint: Fingerprint
    video_digest: str
    classes: list[str]  # that were searched for
    labels: list[str]  # one for each track
    identity: dict[str, Any] | None
    revision: str
    frame_count: int
    keyframe_count: int
    warnings: list[str]
    stats: RejectionStats
    layers: list[Layer]
    update_count: int  # of the edits that `segment` made
    is_live: bool
    file_version: tuple[int, int] | None  # of the store, before it was read


def read_clip_states(
    out: OutputDirectory, names: Iterable[str], errors: dict[str, str], *, check: bool = False
) -> dict[str, ClipState]:
    """Unreadable stores are added to `errors`. `check` reads every page and mask."""
    states = {}
    for name in names:
        file_version = _read_file_version(path := out.store(name))
        try:
            with TrackStore(path) as store:
                store.database.execute("BEGIN")  # one lock for all the reads
                if check:
                    check_store(store)
                states[name] = _read_state(store, file_version)
        except UnreadableStoreError as error:
            errors[name] = str(error)
    return states


def refresh_clip_states(
    out: OutputDirectory,
    names: Iterable[str],
    states: Mapping[str, ClipState],
    errors: dict[str, str],
) -> dict[str, ClipState]:
    """As `read_clip_states`, but take from `states` the stores that have not changed since."""
    current = {}
    for name in names:
        if name in states and states[name].file_version == _read_file_version(out.store(name)):
            current[name] = states[name]
        else:
            current |= read_clip_states(out, [name], errors)
    return current


def _read_file_version(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def _read_state(store: TrackStore, file_version: tuple[int, int] | None) -> ClipState:
    facts, (frame_count, keyframe_count) = store.facts, store.count_frames()
    return ClipState(
        upgrade_fingerprint(facts.fingerprint),
        facts.fingerprint["video"],
        list(facts.classes),
        [label for (label,) in store.database.execute("SELECT label FROM tracks")],
        store.get_metadata("identity"),
        store.revision,
        frame_count,
        keyframe_count,
        list(store.warnings),
        store.tally,
        read_layers(store),
        store.database.execute(_UPDATE_COUNT_QUERY).fetchone()[0],
        bool(_RECORDING_PATH.search(facts.source)),
        file_version,
    )
