"""The track store: one SQLite file for each clip, from which every output is made."""

import json
import sqlite3
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.files import make_sqlite_uri, value_digest
from ovseg_cli.core.rejections import RejectionStats
from ovseg_cli.core.results import FinishedFrame, FrameMask, TrackSummary
from ovseg_cli.store.acceptance import read_accepted_tracks
from ovseg_cli.store.check import LABEL_TABLES, check_store
from ovseg_cli.store.errors import (
    DECODING_ERRORS,
    UnreadableStoreError,
    get_result_code,
    make_damage_error,
    translate_read_error,
)
from ovseg_cli.video.source import Source

VERSION = 1
APPLICATION_ID = int.from_bytes(b"ovsg")
LOCK_TIMEOUT_SECONDS = 30

DISPUTES_SCHEMA = """CREATE TABLE IF NOT EXISTS disputes (
    track INTEGER PRIMARY KEY, label TEXT NOT NULL, rival TEXT NOT NULL, share REAL NOT NULL)"""
_SCHEMA = f"""
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION};
CREATE TABLE clip (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE frames (frame INTEGER PRIMARY KEY, seconds REAL NOT NULL, keyframe INTEGER NOT NULL);
CREATE TABLE tracks (track INTEGER PRIMARY KEY, label TEXT NOT NULL, score REAL NOT NULL);
CREATE TABLE masks (
    frame INTEGER NOT NULL REFERENCES frames, track INTEGER NOT NULL REFERENCES tracks,
    quality REAL NOT NULL,
    x INTEGER NOT NULL, y INTEGER NOT NULL, width INTEGER NOT NULL, height INTEGER NOT NULL,
    runs BLOB NOT NULL,
    PRIMARY KEY (frame, track));
CREATE INDEX masks_by_track ON masks (track, frame);
{DISPUTES_SCHEMA};
CREATE TABLE edits (edit INTEGER PRIMARY KEY, kind TEXT NOT NULL, details TEXT NOT NULL);
COMMIT;
"""
_LOCK_AND_DAMAGE_CODES = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_MASK_COLUMNS = "track, quality, x, y, width, height, runs"

type MaskRow = tuple[int, float, int, int, int, int, bytes]  # the values of `_MASK_COLUMNS`


@dataclass(frozen=True)
class ClipMetadata:
    name: str
    source: str
    frame_rate: float
    classes: list[str]
    fingerprint: dict[str, Any]  # all that the labels depend on


class TrackStore:
    def __init__(self, path: Path) -> None:
        """Open an existing store."""
        self.path = path
        uri = f"{make_sqlite_uri(path.absolute())}?mode=rw"
        try:
            self.database = sqlite3.connect(uri, timeout=LOCK_TIMEOUT_SECONDS, uri=True)
        except sqlite3.DatabaseError as error:
            raise translate_read_error(path, error) from error
        try:
            self._check_version()
        except OvsegError:
            self.close()
            raise

    @classmethod
    def create(cls, path: Path, facts: ClipMetadata, source: Source) -> Self:
        database = sqlite3.connect(path)
        database.executescript(_SCHEMA)
        database.close()
        store = cls(path)
        with store.database:
            store.note(**vars(facts), reading=source.to_dict())
        return store

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        """Replace an error that a lock or damage caused by one that names this store."""
        with closing(self):
            if not isinstance(error, (sqlite3.DatabaseError, *DECODING_ERRORS)):
                return
            if get_result_code(error) in _LOCK_AND_DAMAGE_CODES:
                raise translate_read_error(self.path, error) from error
            if not self._is_being_written():
                check_store(self)

    def close(self) -> None:
        """Frames added since the last commit are dropped, whole."""
        self.database.close()

    def add(self, frames: Iterable[FinishedFrame]) -> None:
        for frame in frames:
            self.add_frame(frame.index, frame.seconds, frame.is_keyframe, frame.size_wh)
            for track in frame.tracks:
                self.put_track(track)
            for mask in frame.masks:
                self.put_mask(frame.index, mask)

    def add_frame(
        self, index: int, seconds: float, is_keyframe: bool, size_wh: tuple[int, int]
    ) -> None:
        self.database.execute("INSERT INTO frames VALUES (?, ?, ?)", (index, seconds, is_keyframe))
        self.note(size_wh=size_wh)

    def put_track(self, track: TrackSummary) -> None:
        execute = self.database.execute
        execute("REPLACE INTO tracks VALUES (?, ?, ?)", (track.id, track.label, track.score))
        if track.runner_up:
            execute(
                "REPLACE INTO disputes VALUES (?, ?, ?, ?)",
                (track.id, track.label, *track.runner_up),
            )

    def put_mask(self, frame: int, mask: FrameMask) -> None:
        row = encode_mask_row(frame, mask)
        self.database.execute("INSERT INTO masks VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)

    def delete_tracks(self, tracks: Collection[int]) -> None:
        for table in ("masks", "disputes", "tracks"):
            self.database.executemany(f"DELETE FROM {table} WHERE track = ?", zip(tracks))

    def has_table(self, name: str) -> bool:
        query = "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?"
        return bool(self.database.execute(query, (name,)).fetchone())

    def commit(self) -> None:
        self.database.commit()

    @contextmanager
    def copy_labels(self, path: Path) -> Iterator[None]:
        """Copy `LABEL_TABLES` to a temporary store, as they are during the block.

        The block runs first, and no other connection can write from its first read on.
        """
        execute = self.database.execute
        with closing(sqlite3.connect(path)) as copy:
            copy.executescript(f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; {_SCHEMA}")
        execute("ATTACH ? AS copy", [make_sqlite_uri(path.absolute())])
        execute("PRAGMA copy.journal_mode = OFF")
        execute("PRAGMA copy.synchronous = OFF")
        execute("BEGIN")
        yield
        for table in filter(self.has_table, LABEL_TABLES):
            execute(f"INSERT INTO copy.{table} SELECT * FROM main.{table}")
        self.commit()

    def drop_frames_from(self, first: int) -> None:
        """Labelling them again restores their tracks' rows too."""
        for table in ("masks", "frames"):
            self.database.execute(f"DELETE FROM {table} WHERE frame >= ?", (first,))

    def finish(self, warnings: list[str], tally: RejectionStats, source_frames: int) -> None:
        with self.database:
            self.note(warnings=warnings, left_out=asdict(tally), source_frames=source_frames)

    @property
    def facts(self) -> ClipMetadata:
        return ClipMetadata(*map(self.get_metadata, ClipMetadata.__annotations__))

    @property
    def source(self) -> Source:
        return Source.from_dict(self.get_metadata("source"), self.get_metadata("reading") or {})

    @property
    def revision(self) -> str:
        """Changes with each correction, and is empty if there is none."""
        edits = self.database.execute("SELECT kind, details FROM edits").fetchall()
        return value_digest(edits) if edits else ""

    @property
    def warnings(self) -> list[str]:
        return self.get_metadata("warnings")

    @property
    def tally(self) -> RejectionStats:
        stats = RejectionStats.from_dict(self.get_metadata("left_out") or {})
        stats.add(RejectionStats.from_dict(self.get_metadata("left_out_by_rendering") or {}))
        return stats

    @property
    def size_wh(self) -> tuple[int, int]:
        width, height = self.get_metadata("size_wh")
        return width, height

    def count_frames(self) -> tuple[int, int]:
        """All frames, and the keyframes among them."""
        query = "SELECT count(*), coalesce(sum(keyframe), 0) FROM frames"
        return self.database.execute(query).fetchone()

    @cached_property
    def indices(self) -> range:
        """The numbers of the labelled frames."""
        query = "SELECT (SELECT min(frame) FROM frames), (SELECT max(frame) FROM frames)"
        first, last = self.database.execute(query).fetchone()
        return range(
            first, last + 1, self.get_metadata("fingerprint").get("frames", {}).get("every", 1)
        )

    @property
    def source_frames(self) -> int:
        """The source has at least this many."""
        return self.get_metadata("source_frames") or self.indices.stop

    def seconds_at(self, frame: int) -> float:
        query = "SELECT seconds FROM frames WHERE frame = ?"
        if not (row := self.database.execute(query, (frame,)).fetchone()):
            first, last = self.indices[0], self.indices[-1]
            raise OvsegError(f"frame {frame} is not one of the labelled frames, {first} to {last}")
        return row[0]

    def track_lengths(self, among: range | None = None) -> dict[int, int]:
        query = "SELECT track, count(*) FROM masks WHERE (frame - ?) % ? = 0 GROUP BY track"
        return dict(self.database.execute(query, (among.start, among.step) if among else (0, 1)))

    def tracks(self) -> dict[int, TrackSummary]:
        accepted = read_accepted_tracks(self.database)
        rows = self.database.execute("SELECT track, label, score FROM tracks ORDER BY track")
        return {
            track: TrackSummary(track, label, score, accepted=track in accepted)
            for track, label, score in rows
        }

    def disputes(self) -> dict[int, tuple[str, str, float]]:
        """By track: the model's class, the next best name, and that one's share of its match."""
        run = self.database.execute
        if not self.has_table("disputes"):
            return {}
        return {row[0]: row[1:] for row in run("SELECT track, label, rival, share FROM disputes")}

    def frames(self, classes: tuple[str, ...]) -> Iterator[FinishedFrame]:
        """No lock is held between frames, so the caller may edit: later frames show the edit."""
        execute, size_wh = self.database.execute, self.size_wh
        tracks, read_version = dict[int, TrackSummary](), None
        for index, seconds, is_key in execute("SELECT * FROM frames ORDER BY frame").fetchall():
            execute("SAVEPOINT frame")  # so that the masks and the tracks are of one version
            version = execute("PRAGMA data_version").fetchone(), self.database.total_changes
            if version != read_version:
                tracks, read_version = self.tracks(), version
                classes = tuple(dict.fromkeys([*classes, *(t.label for t in tracks.values())]))
            masks = self.masks_in(index)
            execute("RELEASE frame")
            summaries = [tracks[mask.track_id] for mask in masks]
            yield FinishedFrame(index, seconds, size_wh, bool(is_key), masks, summaries, classes)

    def masks_in(self, frame: int) -> list[FrameMask]:
        return [decode_mask_row(*row) for row in self.read_mask_rows(frame)]

    def read_mask_rows(self, frame: int) -> list[MaskRow]:
        query = f"SELECT {_MASK_COLUMNS} FROM masks WHERE frame = ? ORDER BY track"
        return self.database.execute(query, (frame,)).fetchall()

    def masks_of(self, track: int, among: range) -> Iterator[tuple[int, FrameMask]]:
        query = f"""SELECT frame, {_MASK_COLUMNS} FROM masks
            WHERE track = ? AND (frame - ?) % ? = 0 ORDER BY frame"""
        for frame, *row in self.database.execute(query, (track, among.start, among.step)):
            yield frame, decode_mask_row(*row)

    def scan(self, among: range) -> Iterator[tuple[int, float, FrameMask | None]]:
        """Every mask with its frame and time, in order; and None for a frame that has none."""
        query = f"""SELECT frame, seconds, {_MASK_COLUMNS} FROM frames LEFT JOIN masks USING (frame)
            WHERE (frame - ?) % ? = 0 ORDER BY frames.frame, track"""
        for frame, seconds, *row in self.database.execute(query, (among.start, among.step)):
            yield frame, seconds, None if row[0] is None else decode_mask_row(*row)

    def note(self, **values: object) -> None:
        rows = [(key, json.dumps(value)) for key, value in values.items()]
        self.database.executemany("REPLACE INTO clip VALUES (?, ?)", rows)

    def get_metadata(self, key: str) -> Any:
        query = "SELECT value FROM clip WHERE key = ?"
        row = self.database.execute(query, (key,)).fetchone()
        return row and json.loads(row[0])

    def _is_being_written(self) -> bool:
        try:
            return self.warnings is None or "video" not in self.facts.fingerprint
        except (sqlite3.DatabaseError, *DECODING_ERRORS):
            return False

    def _check_version(self) -> None:
        try:
            owner, version = (
                self.database.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("application_id", "user_version")
            )
            self.database.execute("SELECT * FROM clip").fetchall()
        except (sqlite3.DatabaseError, UnicodeError) as error:
            raise translate_read_error(self.path, error) from error
        if owner != APPLICATION_ID:
            raise make_damage_error(self.path, "it is not a track store")
        if version != VERSION:
            message = f"{self.path} has format {version}: open it with a newer ovseg"
            raise UnreadableStoreError(message)


def encode_mask_row(frame: int, mask: FrameMask) -> tuple[object, ...]:
    runs = zlib.compress(mask.runs.astype("<u4").tobytes(), 1)
    return frame, mask.track_id, mask.quality, *mask.box, runs


def decode_mask_row(
    track: int, quality: float, x: int, y: int, width: int, height: int, runs: bytes
) -> FrameMask:
    import numpy as np  # late, so that an edit starts quickly

    return FrameMask(
        track, np.frombuffer(zlib.decompress(runs), "<u4"), (x, y, width, height), quality
    )
