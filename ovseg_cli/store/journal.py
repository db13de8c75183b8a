"""The edit journal: changes to a track store that can be undone and redone.

An applied edit is a row of `edits`, and the masks that it replaced are in `masks_before`. Undoing
it exchanges those with the current ones, which go to `masks_undone` until the next edit.
"""

import json
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.results import EditResult, FrameSpan
from ovseg_cli.store.track_store import TrackStore

_MASK_VALUES = "quality, x, y, width, height, runs"
_SCHEMA = """
CREATE TABLE IF NOT EXISTS masks_before AS SELECT 0 AS edit, * FROM masks WHERE 0;
CREATE INDEX IF NOT EXISTS masks_before_by_edit ON masks_before (edit);
CREATE INDEX IF NOT EXISTS masks_before_by_frame ON masks_before (frame);
CREATE TABLE IF NOT EXISTS masks_undone AS SELECT * FROM masks_before WHERE 0;
CREATE TABLE IF NOT EXISTS edits_undone (
    edit INTEGER PRIMARY KEY, kind TEXT NOT NULL, details TEXT NOT NULL, inverse TEXT NOT NULL)
"""
# The key and value columns of the tables whose changes are recorded row by row.
_WATCHED_TABLES = {"masks": ("track, frame", _MASK_VALUES), "tracks": ("track", "label, score")}
_TRIGGER_ROWS = {"INSERT": ["NEW"], "DELETE": ["OLD"], "UPDATE": ["OLD", "NEW"]}


@dataclass
class Edit:
    """A row of `edits`. The fields from `message` on are the stored keys of its `details`."""

    index: int
    kind: str
    message: str = ""  # stored as "said"
    tracks: list[int] = field(default_factory=list)  # that the user named; a new one comes last
    frame: int | None = None
    is_correction: bool = True  # False for a change that the models made
    new_tracks: list[int] = field(default_factory=list)
    accepted: list[int] = field(default_factory=list)
    unaccepted: list[int] = field(default_factory=list)
    drawn_frames: list[int] = field(default_factory=list)
    removed_span: FrameSpan | None = None  # of `tracks[0]`
    # The journal fills in the rest.
    time: float | None = None  # it also makes the store's revision unique
    last_track: int = 0  # the highest id in `tracks` before the edit
    spans: list[tuple[int, int, int]] = field(default_factory=list)  # track, first and last frame
    rows: list[tuple[int, str, float]] = field(default_factory=list)  # of `tracks`, as they were
    tables: dict[str, list[str]] = field(default_factory=dict)  # the schema of each saved table
    metadata: dict[str, str | None] = field(default_factory=dict)  # rows of `clip`, as they were

    @classmethod
    def from_row(cls, index: int, kind: str, details: str) -> Self:
        values = json.loads(details)
        return cls(index, kind, values.pop("said", ""), **values)

    def to_row(self) -> tuple[int, str, str]:
        defaults = vars(Edit(self.index, self.kind))
        values = {key: value for key, value in vars(self).items() if value != defaults[key]}
        return self.index, self.kind, json.dumps({"said": values.pop("message", ""), **values})

    def get_touched_tracks(self) -> set[int]:
        return {*self.tracks, *(row[0] for row in (*self.rows, *self.spans))}


class Journal:
    def __init__(self, store: TrackStore) -> None:
        self._store, self._execute = store, store.database.execute

    @contextmanager
    def record(
        self, kind: str, *, tables: Collection[str] = (), metadata_keys: Collection[str] = ()
    ) -> Iterator[Edit]:
        """Make the block's changes one edit, or roll them back if it raises.

        Every change to `tracks` and `masks` is recorded, whatever statement makes it. `tables` are
        saved whole, and need not exist yet. `metadata_keys` are rows of `clip` to save.
        """
        with self._open_transaction():
            self.discard_undone()
            index = self._execute("INSERT INTO edits VALUES (NULL, ?, '{}')", [kind]).lastrowid or 0
            edit = Edit(index, kind, time=time.time(), metadata=self._read_metadata(metadata_keys))
            edit.last_track = self._execute("SELECT max(track) FROM tracks").fetchone()[0] or 0
            edit.tables = {name: self._copy_table(name, f"{name}_saved_{index}") for name in tables}
            watched = [table for table in _WATCHED_TABLES if table not in tables]
            for table in watched:
                self._start_watching(table)
            yield edit
            if "masks" in watched:
                edit.spans = self._read_changed_spans()
                self._execute(f"""INSERT INTO masks_before SELECT {index}, frame, track,
                    {_MASK_VALUES} FROM old_masks WHERE runs IS NOT NULL""")
                self._delete_empty_tracks(span[0] for span in edit.spans)
            if "tracks" in watched:
                query = "SELECT * FROM old_tracks WHERE label IS NOT NULL"
                edit.rows = self._execute(query).fetchall()
            for table in watched:
                self._stop_watching(table)
            self._execute("REPLACE INTO edits VALUES (?, ?, ?)", edit.to_row())

    def undo(self) -> EditResult:
        with self._open_transaction():
            query = "SELECT * FROM edits ORDER BY edit DESC LIMIT 1"
            if not (row := self._execute(query).fetchone()):
                raise OvsegError("there is nothing to undo")
            edit = Edit.from_row(*row)
            *_, inverse = self._exchange(edit, "masks_before", "masks_undone").to_row()
            self._execute("INSERT INTO edits_undone VALUES (?, ?, ?, ?)", (*row, inverse))
            self._execute("DELETE FROM edits WHERE edit = ?", [edit.index])
        return replace(self.make_result(edit), message=f"Undone: {edit.message}", is_undone=True)

    def redo(self) -> EditResult:
        with self._open_transaction():
            if not (rows := self._read_undone(limit=1)):
                raise OvsegError("there is nothing to redo")
            index, kind, details, inverse = rows[0]
            self._exchange(Edit.from_row(index, kind, inverse), "masks_undone", "masks_before")
            self._execute("INSERT INTO edits VALUES (?, ?, ?)", (index, kind, details))
            self._execute("DELETE FROM edits_undone WHERE edit = ?", [index])
        edit = Edit.from_row(index, kind, details)
        return replace(self.make_result(edit), message=f"Redone: {edit.message}")

    def discard_undone(self) -> None:
        """Make redo impossible. Call it before changing anything that edits save, outside one."""
        if rows := self._read_undone():
            for index, kind, details, _ in rows:
                for name in Edit.from_row(index, kind, details).tables:
                    self._execute(f"DROP TABLE IF EXISTS {name}_saved_{index}")
            self._execute("DELETE FROM masks_undone")
            self._execute("DELETE FROM edits_undone")

    def read_edits(self, *kinds: str) -> list[Edit]:
        """Return the applied edits of these kinds, or of all kinds, oldest first."""
        condition = f"WHERE kind IN ({', '.join('?' * len(kinds))})" if kinds else ""
        rows = self._execute(f"SELECT * FROM edits {condition} ORDER BY edit", kinds)
        return [Edit.from_row(*row) for row in rows]

    def read_history(self) -> list[EditResult]:
        """Return the applied edits, oldest first, then the undone ones in the order of redoing."""
        undone = (self.make_result(Edit.from_row(*row[:3])) for row in self._read_undone())
        applied = map(self.make_result, self.read_edits())
        return [*applied, *(replace(result, is_undone=True) for result in undone)]

    def read_pending_changes(self) -> dict[int, list[FrameSpan]]:
        """Within `record`, return the frames on which each track's mask has changed so far."""
        return self._group_spans(self._read_changed_spans())

    def make_result(self, edit: Edit) -> EditResult:
        subject, changes = (edit.tracks, edit.new_tracks, edit.frame), self._group_spans(edit.spans)
        return EditResult(edit.index, edit.kind, edit.message, *subject, changes, edit.time)

    def _group_spans(self, spans: Iterable[tuple[int, int, int]]) -> dict[int, list[FrameSpan]]:
        changes: dict[int, list[FrameSpan]] = {}
        for track, first, last in spans:
            indices = self._store.indices  # a span of 0.2.0 may reach past the clip
            changes.setdefault(track, []).append((max(first, indices[0]), min(last, indices[-1])))
        return changes

    @contextmanager
    def _open_transaction(self) -> Iterator[None]:
        """Join the caller's transaction if there is one, and create the journal's tables."""
        with ExitStack() as stack:
            if not self._store.database.in_transaction:
                stack.enter_context(self._store.database)
                self._execute("BEGIN IMMEDIATE")
            for statement in _SCHEMA.split(";"):
                self._execute(statement)
            yield

    def _read_undone(self, limit: int = -1) -> list[Any]:
        if not self._store.has_table("edits_undone"):
            return []
        return self._execute("SELECT * FROM edits_undone ORDER BY edit LIMIT ?", [limit]).fetchall()

    def _start_watching(self, table: str) -> None:
        """Copy each row to `old_<table>` before its first change. An absent row gets NULLs."""
        keys, values = _WATCHED_TABLES[table]
        self._execute(
            f"CREATE TEMP TABLE IF NOT EXISTS old_{table} ({keys}, {values}, PRIMARY KEY ({keys}))"
        )
        for event, rows in _TRIGGER_ROWS.items():
            body = ""
            for row in rows:
                row_keys = ", ".join(f"{row}.{key}" for key in keys.split(", "))
                # Unary + removes the column affinity, which would prevent use of the primary key.
                condition = f"({keys}) = ({row_keys.replace(row, f'+{row}')})"
                body += f"""INSERT INTO old_{table} SELECT {row_keys}, {values}
                    FROM (SELECT 1) LEFT JOIN {table} ON {condition}
                    WHERE NOT EXISTS (SELECT 1 FROM old_{table} WHERE {condition});"""
            self._execute(
                f"CREATE TEMP TRIGGER watch_{table}_{event} BEFORE {event} ON main.{table} "
                f"BEGIN {body} END"
            )

    def _stop_watching(self, table: str) -> None:
        for event in _TRIGGER_ROWS:
            self._execute(f"DROP TRIGGER watch_{table}_{event}")
        self._execute(f"DELETE FROM old_{table}")

    def _read_changed_spans(self) -> list[tuple[int, int, int]]:
        """Forget the masks that are as they were, and return the others' spans of frames."""
        self._execute("""DELETE FROM old_masks WHERE (quality, runs) IS (
            SELECT quality, runs FROM masks
            WHERE (masks.frame, masks.track) = (old_masks.frame, old_masks.track))""")
        query = """SELECT track, min(frame), max(frame) FROM (
            SELECT track, frame,
                frame - ? * row_number() OVER (PARTITION BY track ORDER BY frame) AS span_key
            FROM old_masks) GROUP BY track, span_key ORDER BY track, min(frame)"""
        return self._execute(query, [self._store.indices.step]).fetchall()

    def _delete_empty_tracks(self, tracks: Iterable[int]) -> None:
        self._store.database.executemany(
            """DELETE FROM tracks WHERE track = ?
            AND NOT EXISTS (SELECT 1 FROM masks WHERE masks.track = tracks.track)""",
            zip(set(tracks)),
        )

    def _exchange(self, edit: Edit, source: str, destination: str) -> Edit:
        """Restore what `edit` saved, and return an edit that restores the current state.

        The masks come from the table `source`, and the current ones go to `destination`.
        """
        execute_many, touched = self._store.database.executemany, edit.get_touched_tracks()
        index = edit.index
        inverse = Edit(
            index, edit.kind, spans=edit.spans, metadata=self._read_metadata(edit.metadata)
        )
        if "tracks" not in edit.tables:
            inverse.rows = [r for r in self._execute("SELECT * FROM tracks") if r[0] in touched]
        in_span = "FROM masks WHERE track = ? AND frame BETWEEN ? AND ?"
        for span in edit.spans:
            self._execute(f"INSERT INTO {destination} SELECT {index}, * {in_span}", span)
            self._execute(f"DELETE {in_span}", span)
        saved = f"FROM {source} WHERE edit = {index}"
        self._execute(f"INSERT INTO masks SELECT frame, track, {_MASK_VALUES} {saved}")
        self._execute(f"DELETE {saved}")
        execute_many("REPLACE INTO tracks VALUES (?, ?, ?)", edit.rows)
        self._delete_empty_tracks(span[0] for span in edit.spans)
        for name, schema in edit.tables.items():
            inverse.tables[name] = self._exchange_table(name, f"{name}_saved_{index}", schema)
        vars(self._store).pop("indices", None)  # cached, and `frames` may have been exchanged
        execute_many("DELETE FROM clip WHERE key = ?", zip(edit.metadata))
        rows = [row for row in edit.metadata.items() if row[1] is not None]
        execute_many("INSERT INTO clip VALUES (?, ?)", rows)
        return inverse

    def _read_metadata(self, keys: Collection[str]) -> dict[str, str | None]:
        values = dict(self._execute("SELECT * FROM clip")) if keys else {}
        return {key: values.get(key) for key in keys}

    def _copy_table(self, name: str, copy_name: str) -> list[str]:
        """Return the statements that create the table and its indexes; none if it is absent."""
        query = """SELECT sql FROM sqlite_master
            WHERE tbl_name = ? AND sql IS NOT NULL ORDER BY type = 'index'"""
        if schema := [statement for (statement,) in self._execute(query, [name])]:
            self._execute(f"CREATE TABLE {copy_name} AS SELECT * FROM {name}")
        return schema

    def _exchange_table(self, name: str, saved_name: str, saved_schema: list[str]) -> list[str]:
        current_schema = self._copy_table(name, "exchanged")
        self._execute(f"DROP TABLE IF EXISTS {name}")
        for statement in saved_schema:
            self._execute(statement)
        if saved_schema:
            self._execute(f"INSERT INTO {name} SELECT * FROM {saved_name}")
            self._execute(f"DROP TABLE {saved_name}")
        if current_schema:
            self._execute(f"ALTER TABLE exchanged RENAME TO {saved_name}")
        return current_schema
