"""A person's corrections to a clip's tracks. Each is saved at once, and can be undone."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from operator import index

from ovseg_cli.core.class_names import clean_names
from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.results import EditResult, FrameMask, FrameSpan, TrackSummary
from ovseg_cli.store import review_state
from ovseg_cli.store.acceptance import read_accepted_tracks
from ovseg_cli.store.candidates import CandidateTrack, list_candidates
from ovseg_cli.store.edit_messages import format_spans, format_tracks
from ovseg_cli.store.journal import Edit, Journal
from ovseg_cli.store.registry import register_class
from ovseg_cli.store.review_state import DRAWING_KINDS, ReviewProgress
from ovseg_cli.store.track_store import TrackStore, decode_mask_row

MAX_INTEGER = 2**63 - 1  # SQLite's


class StoreEditor:
    """The corrections that need no model and no video. NumPy is imported only where needed."""

    def __init__(self, store: TrackStore) -> None:
        self.store = store
        self._journal, self._execute = Journal(store), store.database.execute

    def accept(self, *tracks: int) -> EditResult:
        with self._record("accept", tracks) as edit:
            edit.message = f"Accepted {format_tracks(edit.tracks)}."
        return self._journal.make_result(edit)

    def accept_all(self) -> EditResult:
        """Accept every track. A clip without tracks is marked as checked."""
        with self._journal.record("accept") as edit:
            edit.tracks = sorted(self.store.tracks().keys() - self.get_accepted_tracks())
            edit.message = f"Accepted {format_tracks(edit.tracks)}: the clip is checked."
        return self._journal.make_result(edit)

    def unaccept(self, *tracks: int) -> EditResult:
        with self._record("unaccept", tracks) as edit:
            edit.unaccepted = edit.tracks
            edit.message = f"Marked {format_tracks(edit.tracks)} as unchecked."
        return self._journal.make_result(edit)

    def unaccept_all(self) -> EditResult:
        with self._journal.record("unaccept") as edit:
            edit.tracks = edit.unaccepted = sorted(self.get_accepted_tracks())
            edit.message = f"Marked {format_tracks(edit.tracks)} as unchecked."
        return self._journal.make_result(edit)

    def drop(self, *tracks: int) -> EditResult:
        """Remove tracks. Pixels that a fix or an add took return to their earlier tracks."""
        with self._record("drop", tracks) as edit:
            remark = self._delete_masks(edit, (0, MAX_INTEGER))
            edit.message = f"Dropped {format_tracks(edit.tracks)}.{remark}"
        return self._journal.make_result(edit)

    def trim(self, track: int, first: int, last: int) -> EditResult:
        """Remove the track's masks from frame `first` to frame `last`, inclusive."""
        track, first, last = map(index, (track, first, last))  # SQLite binds NumPy's as bytes
        with self._record("trim", [track]) as edit:
            start, end = self._get_span(track, first, last)
            if start is None:
                start, end = self._get_span(track, 0, MAX_INTEGER)
                raise OvsegError(
                    f"track {track} has no mask in that range: it runs from frame {start} to {end}"
                )
            edit.frame, edit.removed_span = start, (first, min(last, self.store.indices[-1]))
            remark = self._delete_masks(edit, edit.removed_span)
            edit.message = f"Removed {format_spans([(start, end)])} from track {track}.{remark}"
        return self._journal.make_result(edit)

    def relabel(self, track: int | Sequence[int], label: str) -> EditResult:
        """`track` may be several ids."""
        with self._record("relabel", track if isinstance(track, Sequence) else [track]) as edit:
            label, remark = self._resolve_class(label)
            rows = [(label, track_id) for track_id in edit.tracks]
            self.store.database.executemany("UPDATE tracks SET label = ? WHERE track = ?", rows)
            verb = "are" if len(rows) > 1 else "is"
            edit.message = f"{format_tracks(edit.tracks).capitalize()} {verb} now {label}{remark}."
        return self._journal.make_result(edit)

    def split(self, track: int, frame: int) -> EditResult:
        """From `frame` on, it becomes a new track."""
        track, frame = index(track), index(frame)
        with self._record("split", [track]) as edit:
            first, last = self._get_span(track, 0, MAX_INTEGER)
            if not first < frame <= last:
                raise OvsegError(
                    f"track {track} runs from frame {first} to {last}, so a split at {frame} "
                    "would leave one side empty"
                )
            summary = self.get_track(track)
            new_track = self._create_track(edit, summary.label, summary.score)
            query = "UPDATE masks SET track = ? WHERE track = ? AND frame >= ?"
            self._execute(query, (new_track, track, frame))
            edit.frame, edit.removed_span = frame, (frame, last)
            edit.accepted = [new_track] if summary.accepted else []
            edit.message = f"From frame {frame}, track {track} is now track {new_track}."
        return self._journal.make_result(edit)

    def merge(self, track: int, *others: int) -> EditResult:
        """`track` keeps its id and class. Where several are in one frame, their masks unite."""
        with self._record("merge", [track, *others]) as edit:
            if len(edit.tracks) < 2:
                raise OvsegError("merging needs two different tracks")
            track, *other_tracks = edit.tracks
            for other in other_tracks:
                self._unite_masks(track, other)
                self._execute("UPDATE masks SET track = ? WHERE track = ?", (track, other))
            score = max(self._read_track(track_id)[2] for track_id in edit.tracks)
            self._execute("UPDATE tracks SET score = ? WHERE track = ?", (score, track))
            edit.message = f"Merged {format_tracks(other_tracks)} into track {track}."
            if not self.get_accepted_tracks().issuperset(other_tracks):
                self._require_checking(edit, track)
        return self._journal.make_result(edit)

    def promote(self, candidate: int, *others: int) -> EditResult:
        """Make tracks of candidates that rendering left out. They go behind all other tracks."""
        from ovseg_cli.store.promotion import put_candidate_tracks

        with self._journal.record("promote") as edit:
            edit.tracks = edit.new_tracks = put_candidate_tracks(self.store, [candidate, *others])
            edit.frame = self._get_span(edit.tracks[0], 0, MAX_INTEGER)[0]
            edit.message = f"Added {format_tracks(edit.tracks)} from under the threshold."
        return self._journal.make_result(edit)

    def redraw(
        self,
        target: int | str,
        frame: int | Collection[int],
        masks: Mapping[int, FrameMask],
        take_from: Collection[int] = (),
    ) -> EditResult:
        """Give `masks`, by frame, to the track `target`, or to a new track of the class `target`.

        `frame` is the frame or frames that a person drew; the others were propagated. The masks go
        in front of other tracks, except for locked ones that are not in `take_from`.
        """
        from ovseg_cli.store.covering import put_covering_masks

        drawn_frames = sorted(map(index, frame if isinstance(frame, Collection) else [frame]))
        with self._journal.record("add" if isinstance(target, str) else "fix") as edit:
            self.check_drawing(target, {n: masks[n] for n in drawn_frames}, take_from)
            if isinstance(target, str):
                label, remark = self._resolve_class(target)
                track = self._create_track(edit, label, 1.0)
                edit.message = f"Added track {track}, {label}{remark},"
            else:
                edit.tracks = [track := self._read_track(target)[0]]
                edit.message = f"Redrew track {track}"
            edit.frame, edit.drawn_frames = drawn_frames[0], drawn_frames
            put_covering_masks(self.store, track, masks, set(drawn_frames), take_from)
            self._describe_drawing(edit, track, masks.keys())
        return self._journal.make_result(edit)

    def check_drawing(
        self, target: int | str, masks: Mapping[int, FrameMask], take_from: Collection[int] = ()
    ) -> None:
        """Raise what `redraw` would for these drawn masks, before time is spent on propagation."""
        from ovseg_cli.store.covering import check_visibility

        named_tracks = [*take_from]
        if isinstance(target, str):
            _clean_class_name(target)
        else:
            named_tracks.append(target)
        check_visibility(self.store, masks, {self._read_track(track)[0] for track in named_tracks})

    def undo(self) -> EditResult:
        return self._journal.undo()

    def redo(self) -> EditResult:
        return self._journal.redo()

    def get_history(self) -> list[EditResult]:
        """Return the applied edits, oldest first, then those that `redo` would apply."""
        return self._journal.read_history()

    def get_progress(self) -> ReviewProgress:
        return review_state.get_review_progress(self.store)

    def list_candidates(self, min_score: float = 0.0) -> list[CandidateTrack]:
        return list_candidates(self.store, min_score)

    def get_track(self, track: int) -> TrackSummary:
        row = self._read_track(track)
        return TrackSummary(*row, accepted=row[0] in read_accepted_tracks(self.store.database))

    def get_accepted_tracks(self) -> set[int]:
        existing = {track for (track,) in self._execute("SELECT track FROM tracks")}
        return read_accepted_tracks(self.store.database) & existing

    @contextmanager
    def _record(self, kind: str, tracks: Iterable[int]) -> Iterator[Edit]:
        with self._journal.record(kind) as edit:
            edit.tracks = [self._read_track(track)[0] for track in dict.fromkeys(tracks)]
            yield edit

    def _read_track(self, track: int) -> tuple[int, str, float]:
        query = "SELECT * FROM tracks WHERE track = ?"
        if not (
            row := 0 < track <= MAX_INTEGER and self._execute(query, [index(track)]).fetchone()
        ):
            raise OvsegError(f"{self.store.path.stem} has no track {track}")
        return row

    def _get_span(self, track: int, first: int, last: int) -> FrameSpan:
        """Return the first and last frame with a mask in that range; both None if there is none."""
        query = "SELECT min(frame), max(frame) FROM masks WHERE track = ? AND frame BETWEEN ? AND ?"
        return self._execute(query, (track, first, last)).fetchone()

    def _resolve_class(self, name: str) -> tuple[str, str]:
        """Return the class's spelling, and a remark for the message if the class is new."""
        label, is_new = register_class(self.store.path, _clean_class_name(name))
        return label, " (a new class)" if is_new else ""

    def _create_track(self, edit: Edit, label: str, score: float) -> int:
        track = review_state.get_last_track_id(self.store) + 1
        self._execute("INSERT INTO tracks VALUES (?, ?, ?)", (track, label, score))
        edit.tracks.append(track)
        edit.new_tracks.append(track)
        return track

    def _require_checking(self, edit: Edit, track: int) -> None:
        if self.get_track(track).accepted:
            edit.unaccepted = [track]
            edit.message += f" Track {track} needs checking again."

    def _delete_masks(self, edit: Edit, span: FrameSpan) -> str:
        """Return a remark for the message if other tracks regain pixels."""
        in_span = "FROM masks WHERE track = ? AND frame BETWEEN ? AND ?"
        removed, arguments = [], [(track, *span) for track in edit.tracks]
        if self._journal.read_edits(*DRAWING_KINDS):
            query = f"SELECT * {in_span} AND frame IN (SELECT frame FROM masks_before)"
            removed = [row for values in arguments for row in self._execute(query, values)]
        self.store.database.executemany(f"DELETE {in_span}", arguments)
        if not removed:
            return ""
        from ovseg_cli.store.covering import restore_covered_masks

        masks = ((frame, decode_mask_row(*row)) for frame, *row in removed)
        restored = restore_covered_masks(self.store, masks, edit.tracks)
        return f" Restored the covered pixels of {format_tracks(restored)}." if restored else ""

    def _unite_masks(self, track: int, other: int) -> None:
        """Move `other`'s mask into `track`'s on each frame that has both."""
        query = """SELECT * FROM masks AS first JOIN masks AS second USING (frame)
            WHERE second.track = ? AND first.track = ?"""
        for frame, *row in self._execute(query, (other, track)).fetchall():
            from ovseg_cli.core.mask_algebra import union_masks
            from ovseg_cli.store.covering import replace_mask

            united = union_masks(decode_mask_row(*row[:7]), decode_mask_row(*row[7:]))
            replace_mask(self.store, frame, other, None)
            replace_mask(self.store, frame, track, united)

    def _describe_drawing(self, edit: Edit, track: int, frames: Collection[int]) -> None:
        changes = self._journal.read_pending_changes()
        spans = changes.pop(track, None) or [(min(frames), max(frames))]
        edit.message += f" on {format_spans(spans)}."
        for other, other_spans in changes.items():
            edit.message += f" Took pixels from track {other} on {format_spans(other_spans)}."
        if set(frames) - set(edit.drawn_frames):
            self._require_checking(edit, track)


def _clean_class_name(name: str) -> str:
    if not (names := clean_names([name])):
        raise OvsegError("the class has no name")
    return names[0]
