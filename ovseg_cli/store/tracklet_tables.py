"""A store's tracklets, and the candidate tracks that linking makes of them."""

import json
import zlib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import asdict
from itertools import groupby
from operator import itemgetter

import numpy as np

from ovseg_cli.core.results import FrameMask, TrackSummary
from ovseg_cli.store.track_store import MaskRow, TrackStore, encode_mask_row
from ovseg_cli.tracking.appearance import Appearance
from ovseg_cli.tracking.evidence import Evidence
from ovseg_cli.tracking.linking import link_tracklets
from ovseg_cli.tracking.summary import Observations, TrackletSummary

TABLES = "tracklets", "tracklet_masks", "candidates"
_MASK_VALUES = "quality, x, y, width, height, runs"
_SCHEMA = """
CREATE TABLE IF NOT EXISTS tracklets (
    tracklet INTEGER PRIMARY KEY, candidate INTEGER, start_seconds REAL NOT NULL,
    summary TEXT NOT NULL, appearance BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS tracklet_masks (
    frame INTEGER NOT NULL REFERENCES frames, tracklet INTEGER NOT NULL, quality REAL NOT NULL,
    x INTEGER NOT NULL, y INTEGER NOT NULL, width INTEGER NOT NULL, height INTEGER NOT NULL,
    runs BLOB NOT NULL,
    PRIMARY KEY (frame, tracklet));
CREATE TABLE IF NOT EXISTS candidates (
    candidate INTEGER PRIMARY KEY, track INTEGER UNIQUE, label TEXT NOT NULL, score REAL NOT NULL,
    rival TEXT, share REAL);
"""


def reset_tracklet_tables(store: TrackStore) -> None:
    """Create them, or remove from them what a killed run stored past the store's last frame."""
    execute = store.database.execute
    _create_tables(store)
    execute(
        "DELETE FROM tracklet_masks WHERE frame > (SELECT coalesce(max(frame), -1) FROM frames)"
    )
    execute("DELETE FROM candidates")


def put_tracklet_masks(store: TrackStore, frame: int, masks: Iterable[FrameMask]) -> None:
    rows = (encode_mask_row(frame, mask) for mask in masks)
    store.database.executemany("INSERT INTO tracklet_masks VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)


def put_summaries(store: TrackStore, summaries: Iterable[TrackletSummary]) -> None:
    rows = map(_encode_summary, summaries)
    store.database.executemany("REPLACE INTO tracklets VALUES (?, NULL, ?, ?, ?)", rows)


def link_store(store: TrackStore) -> None:
    """Fill `candidates` from `tracklets`."""
    execute = store.database.execute
    query = "SELECT tracklet, summary, appearance FROM tracklets ORDER BY start_seconds, tracklet"
    tracks = link_tracklets(_decode_summary(*row) for row in execute(query))
    for candidate, track in enumerate(tracks, 1):
        evidence = track.evidence
        row = candidate, evidence.label, evidence.probability, *(evidence.runner_up or (None, None))
        execute("INSERT INTO candidates VALUES (?, NULL, ?, ?, ?, ?)", row)
        pairs = ((candidate, key) for key in track.tracklet_ids)
        store.database.executemany("UPDATE tracklets SET candidate = ? WHERE tracklet = ?", pairs)


def read_candidates(store: TrackStore) -> dict[int, TrackSummary]:
    """By candidate. The `id` of one that has never been rendered is 0."""
    rows = store.database.execute("SELECT * FROM candidates")
    return {
        candidate: TrackSummary(track or 0, label, score, rival and (rival, share))
        for candidate, track, label, score, rival, share in rows
    }


def set_candidate_track(store: TrackStore, candidate: int, track: int) -> None:
    store.database.execute(
        "UPDATE candidates SET track = ? WHERE candidate = ?", (track, candidate)
    )


def convert_tracks_to_candidates(store: TrackStore) -> None:
    """For a store that has only final masks: each track becomes a candidate of one tracklet."""
    execute = store.database.execute
    _create_tables(store)
    execute("DELETE FROM tracklet_masks")  # of an edit that was undone
    execute("""INSERT INTO candidates
        SELECT row_number() OVER (ORDER BY track), track, tracks.label, score, rival, share
        FROM tracks LEFT JOIN disputes USING (track)""")
    execute("INSERT INTO tracklets SELECT track, candidate, 0, '{}', x'' FROM candidates")
    execute("INSERT INTO tracklet_masks SELECT * FROM masks")


def append_candidates(store: TrackStore, source: TrackStore) -> int:
    """Copy the candidates of `source`, without track ids. Return the first one's id in `store`."""
    _create_tables(store)
    execute, read = store.database.execute, source.database.execute
    [candidate_offset] = execute("SELECT count(*) FROM candidates").fetchone()
    [tracklet_offset] = execute("SELECT coalesce(max(tracklet), -1) + 1 FROM tracklets").fetchone()
    # An undone edit leaves its masks behind.
    execute("DELETE FROM tracklet_masks WHERE tracklet >= ?", [tracklet_offset])
    candidate, tracklet = f"candidate + {candidate_offset}", f"tracklet + {tracklet_offset}"
    for table, columns in (
        ("candidates", f"{candidate}, NULL, label, score, rival, share"),
        ("tracklets", f"{tracklet}, {candidate}, start_seconds, summary, appearance"),
        ("tracklet_masks", f"frame, {tracklet}, {_MASK_VALUES}"),
    ):
        rows = read(f"SELECT {columns} FROM {table}")
        placeholders = ", ".join("?" * len(rows.description))
        store.database.executemany(f"INSERT INTO {table} VALUES ({placeholders})", rows)
    return candidate_offset + 1


def read_candidate_frames(store: TrackStore, candidates: Collection[int]) -> set[int]:
    """Return the frames on which any of `candidates` has a mask."""
    query = """SELECT DISTINCT frame FROM tracklet_masks WHERE tracklet IN (
        SELECT tracklet FROM tracklets WHERE candidate IN (SELECT value FROM json_each(?)))"""
    rows = store.database.execute(query, [json.dumps([*candidates])]) if candidates else ()
    return {frame for (frame,) in rows}


def iter_candidate_rows(
    store: TrackStore, candidates: Collection[int], frames: Collection[int] | None = None
) -> Iterator[tuple[int, list[MaskRow]]]:
    """Yield, in order, each of `frames` that has masks. A row starts with its candidate."""
    values = "IN (SELECT value FROM json_each(?))"
    query = f"""SELECT frame, candidate, {_MASK_VALUES}
        FROM tracklet_masks CROSS JOIN tracklets USING (tracklet)
        WHERE candidate {values} {"" if frames is None else f"AND frame {values}"}
        ORDER BY frame, tracklet"""
    arguments = [json.dumps([*each]) for each in (candidates, frames) if each is not None]
    for frame, rows in groupby(store.database.execute(query, arguments), itemgetter(0)):
        yield frame, [row[1:] for row in rows]


def _create_tables(store: TrackStore) -> None:
    for statement in _SCHEMA.split(";"):
        store.database.execute(statement)


def _encode_summary(summary: TrackletSummary) -> tuple[int, float, str, bytes]:
    observations, appearance = summary.observations, summary.observations.appearance
    document = {
        "scene": int(summary.scene),
        "head": summary.head.tolist(),
        "tail": summary.tail.tolist(),
        "first": observations.first.tolist(),
        "last": observations.last.tolist(),
        "evidence": asdict(observations.evidence),
    }
    histograms = np.array([appearance.first, appearance.last, appearance.mean], "<f2")
    text = json.dumps(document, default=float)
    return summary.id, float(summary.head[0, 0]), text, zlib.compress(histograms.tobytes())


def _decode_summary(tracklet: int, text: str, blob: bytes) -> TrackletSummary:
    document = json.loads(text)
    first, last, head, tail = (np.array(document[key]) for key in ("first", "last", "head", "tail"))
    histograms = np.frombuffer(zlib.decompress(blob), "<f2").reshape(3, -1).astype(np.float32)
    observations = Observations(
        first, last, Appearance(*histograms), Evidence(**document["evidence"])
    )
    return TrackletSummary(tracklet, document["scene"], observations, head, tail)
