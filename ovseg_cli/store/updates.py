"""Changes that the models or the render options make to a finished store.

Each is one edit of the journal, so it is atomic and `undo` reverts it. None changes an accepted or
corrected track.
"""

from dataclasses import asdict

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.rejections import RejectionStats
from ovseg_cli.store import rendering
from ovseg_cli.store.fingerprints import (
    Fingerprint,
    get_render_options,
    upgrade_fingerprint,
    with_render_options,
)
from ovseg_cli.store.journal import Edit, Journal
from ovseg_cli.store.layers import Layer, read_layers, write_layers
from ovseg_cli.store.review_state import get_last_track_id, get_locked_tracks
from ovseg_cli.store.track_store import DISPUTES_SCHEMA, TrackStore
from ovseg_cli.store.tracklet_tables import (
    TABLES,
    append_candidates,
    convert_tracks_to_candidates,
    read_candidates,
)

_LAYER_KEYS = "fingerprint", "layers", *rendering.METADATA_KEYS
_LABELLING_KEYS = *_LAYER_KEYS, "classes", "left_out"
_FRAME_KEYS = "warnings", "source_frames", "frame_rate"


def rerender_tracks(store: TrackStore, requested: Fingerprint) -> Edit:
    """Apply the thresholds, `min_area` and `region` of `requested`."""
    tables = () if store.has_table("candidates") else TABLES
    with Journal(store).record("render", tables=tables, metadata_keys=_LAYER_KEYS) as edit:
        edit.is_correction, before = False, store.tracks().keys()
        _ensure_candidates(store)
        stored = upgrade_fingerprint(store.facts.fingerprint)
        store.note(fingerprint=(fingerprint := with_render_options(stored, requested)))
        rendering.render_store(store, get_render_options(fingerprint), get_render_options(stored))
        after = store.tracks().keys()
        edit.message = (
            f"Rendered again: {_count_tracks(len(after - before))} added, "
            f"{len(before - after)} removed."
        )
    return edit


def add_tracks(store: TrackStore, addition: TrackStore) -> Edit:
    """Add the tracks of `addition`, a temporary store of the same frames, behind all others.

    Its classes join the clip's. It may have candidates, or only `tracks` and `masks`.
    """
    # `tracklet_masks` only grows, and a row is in use only while `tracklets` lists its tracklet.
    tables = "tracklets", "candidates", "disputes"
    with Journal(store).record("extend", tables=tables, metadata_keys=_LABELLING_KEYS) as edit:
        edit.is_correction = False
        if (addition.indices, addition.size_wh) != (store.indices, store.size_wh):
            raise OvsegError(f"the new tracks are not of the frames that {store.path} has")
        _ensure_candidates(store)
        fingerprint, added = upgrade_fingerprint(store.facts.fingerprint), addition.facts
        fingerprint["classes"] = added.fingerprint.get("classes", {}) | fingerprint["classes"]
        classes = list(dict.fromkeys([*store.facts.classes, *added.classes]))
        stats = RejectionStats.from_dict(store.get_metadata("left_out") or {})
        stats.add(RejectionStats.from_dict(addition.get_metadata("left_out") or {}))
        store.note(fingerprint=fingerprint, classes=classes, left_out=asdict(stats))
        shown_count, hidden_count = _append_layer(store, addition, read_layers(store))
        edit.message = f"Added {_count_tracks(shown_count)} of {_list_classes(added.classes)}."
        if hidden_count:
            edit.message += f" Left out {hidden_count} that other tracks cover."
    return edit


def replace_unchecked_tracks(store: TrackStore, replacement: TrackStore) -> Edit:
    """Give the clip the frames, settings and tracks of `replacement`, a temporary store."""
    execute = store.database.execute
    tables, keys = (*TABLES, "frames", "disputes"), (*_LABELLING_KEYS, *_FRAME_KEYS)
    with Journal(store).record("replace", tables=tables, metadata_keys=keys) as edit:
        edit.is_correction, locked = False, get_locked_tracks(store)
        unchecked = store.tracks().keys() - locked
        edit.last_track = get_last_track_id(store)  # the deleted ids must not be reused
        _ensure_disputes(store)
        store.delete_tracks(unchecked)
        for table in filter(store.has_table, (*TABLES, "frames")):
            execute(f"DELETE FROM {table}")
        frames = replacement.database.execute("SELECT * FROM frames")
        store.database.executemany("INSERT INTO frames VALUES (?, ?, ?)", frames)
        if execute("PRAGMA foreign_key_check(masks)").fetchone():
            raise OvsegError(f"the new frames omit some with checked tracks in {store.path}")
        store.note(**{key: replacement.get_metadata(key) for key in keys})
        store.note(left_out_by_rendering=None, hidden_spans=None)
        shown_count, _ = _append_layer(store, replacement, [], edit.last_track)
        edit.message = f"Replaced {_count_tracks(len(unchecked), 'unchecked ')} with {shown_count}."
        if locked:
            edit.message += f" Kept {_count_tracks(len(locked), 'accepted or corrected ')}."
    return edit


def _append_layer(
    store: TrackStore, source: TrackStore, layers: list[Layer], last_track_id: int = 0
) -> tuple[int, int]:
    """Return the number of new tracks, and of the accepted candidates that did not become one."""
    _ensure_candidates(source)
    layer = Layer(append_candidates(store, source), read_layers(source)[0].applied_options)
    write_layers(store, [*layers, layer])
    options = get_render_options(store.facts.fingerprint)
    rendering.render_store(store, options, last_layer_only=True, last_track_id=last_track_id)
    new = [c for key, c in read_candidates(store).items() if key >= layer.first_candidate]
    accepted = [c for c in new if layer.accepts(options, c.label, c.score)]
    shown_count = sum(bool(candidate.id) for candidate in accepted)
    return shown_count, 0 if options.region else len(accepted) - shown_count


def _ensure_candidates(store: TrackStore) -> None:
    if not store.has_table("candidates"):
        write_layers(store, read_layers(store))  # first, since the table changes the default
        _ensure_disputes(store)
        convert_tracks_to_candidates(store)


def _ensure_disputes(store: TrackStore) -> None:
    """0.1.0 had no such table."""
    store.database.execute(DISPUTES_SCHEMA)


def _count_tracks(count: int, adjective: str = "") -> str:
    return f"{count} {adjective}track{'s' * (count != 1)}"


def _list_classes(names: list[str]) -> str:
    return ", ".join(names) if len(names) <= 5 else f"{len(names)} classes"
