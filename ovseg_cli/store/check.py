"""Reading a whole store to detect damage before anything is derived from it."""

import json
import sqlite3
import zlib
from collections.abc import Iterable
from typing import TYPE_CHECKING

from ovseg_cli.store.errors import DECODING_ERRORS, make_damage_error, translate_read_error

if TYPE_CHECKING:
    from ovseg_cli.store.track_store import TrackStore

# All that an export reads.
LABEL_TABLES = "clip", "frames", "tracks", "masks", "disputes", "edits"
# Each query returns a row only if the store has the defect.
_DEFECT_QUERIES = {
    "a mask has no track or frame": "PRAGMA foreign_key_check(masks)",
    "a track is invalid": """SELECT 1 FROM tracks
        WHERE typeof(label) != 'text' OR typeof(score) != 'real'""",
    "a frame is invalid": "SELECT 1 FROM frames WHERE typeof(seconds) != 'real'",
}


def check_store(store: TrackStore, *, labels_only: bool = False) -> None:
    """Raise `UnreadableStoreError` if any page, record or mask of a finished store is damaged.

    `labels_only` omits the tracklets and the masks that are kept for undo.
    """
    mask_tables = ("masks",) if labels_only else ("masks", "masks_before", "tracklet_masks")
    try:
        defect = (
            find_page_defect(store, LABEL_TABLES if labels_only else ())
            or _find_record_defect(store)
            or _find_mask_defect(store, mask_tables)
        )
    except (sqlite3.DatabaseError, *DECODING_ERRORS) as error:
        raise translate_read_error(store.path, error) from error
    if defect:
        raise make_damage_error(store.path, defect)


def find_page_defect(store: TrackStore, tables: Iterable[str] = ()) -> str | None:
    """Check these tables and their indexes, or else the whole file."""
    for argument in list(filter(store.has_table, tables)) or ["1"]:  # a number limits the errors
        [result] = store.database.execute(f"PRAGMA main.integrity_check({argument})").fetchone()
        if result != "ok":
            return result
    return None


def _find_record_defect(store: TrackStore) -> str | None:
    execute = store.database.execute
    _ = store.source, store.tally, store.tracks(), store.disputes(), store.source_frames
    for _kind, details in execute("SELECT kind, details FROM edits"):
        json.loads(details)
    facts = store.facts
    if None in (*vars(facts).values(), store.warnings, facts.fingerprint.get("video")):
        return "its metadata is incomplete"
    if len(store.indices) < store.count_frames()[0]:
        return "a frame is invalid"
    return next((name for name, sql in _DEFECT_QUERIES.items() if execute(sql).fetchone()), None)


def _find_mask_defect(store: TrackStore, tables: Iterable[str]) -> str | None:
    import numpy as np  # late, so that an edit starts quickly

    execute, (frame_width, frame_height) = store.database.execute, store.size_wh
    for table in filter(store.has_table, tables):
        rows = execute(f"SELECT frame, quality, x, y, width, height, runs FROM {table}")
        for frame, quality, x, y, width, height, blob in rows:
            pixel_count = np.frombuffer(zlib.decompress(blob), "<u4").sum()
            is_inside = 0 <= x <= x + width <= frame_width and 0 <= y <= y + height <= frame_height
            is_valid = is_inside and isinstance(quality, float)
            if not is_valid or pixel_count != frame_width * frame_height:
                return f"a mask on frame {frame} is invalid"
    return None
