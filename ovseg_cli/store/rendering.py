"""Filling a store's `tracks` and `masks` from its candidates. It runs no model."""

from collections.abc import Collection
from dataclasses import asdict, replace
from itertools import count

from ovseg_cli.core.mask_algebra import subtract_masks
from ovseg_cli.core.rejections import RejectionStats
from ovseg_cli.core.results import Box, FrameMask, FrameSpan
from ovseg_cli.core.settings import CONTAINED_FRACTION, RenderOptions
from ovseg_cli.store.duplicates import find_duplicate_spans, is_in_spans
from ovseg_cli.store.layers import Layer, read_layers
from ovseg_cli.store.review_state import get_last_track_id, read_review_state
from ovseg_cli.store.track_store import MaskRow, TrackStore, decode_mask_row
from ovseg_cli.store.tracklet_tables import (
    iter_candidate_rows,
    read_candidate_frames,
    read_candidates,
    set_candidate_track,
)
from ovseg_cli.tracking.rendering import render_masks

METADATA_KEYS = "left_out_by_rendering", "hidden_spans"  # that rendering writes


def render_store(
    store: TrackStore,
    options: RenderOptions,
    previous_options: RenderOptions | None = None,
    *,
    last_layer_only: bool = False,
    last_track_id: int = 0,
) -> None:
    """Call it within a transaction, and on a finished store within an edit of its journal.

    Accepted and corrected tracks stay as they are, in front of all others. A track keeps its id
    whenever it is rendered again. Given `previous_options` that differ only in thresholds, only
    the masks that touch a track that appears or disappears are computed. New ids are above
    `last_track_id`.
    """
    layers, renderer = read_layers(store), _Renderer(store, options, last_track_id)
    stats = RejectionStats.from_dict(store.get_metadata("left_out_by_rendering") or {})
    if not last_layer_only:
        is_incremental = (
            previous_options
            and _remove_thresholds(previous_options) == _remove_thresholds(options)
            and not (stats.crowded_frames or options.min_area)  # these are counted on every frame
        )
        stats, previous_options = RejectionStats(), previous_options if is_incremental else None
    ends = [*(layer.first_candidate for layer in layers[1:]), len(renderer.candidates) + 1]
    for layer, end in list(zip(layers, ends, strict=True))[-1 if last_layer_only else 0 :]:
        renderer.render_layer(layer, range(layer.first_candidate, end), previous_options, stats)
    store.database.execute("""DELETE FROM tracks
        WHERE NOT EXISTS (SELECT 1 FROM masks WHERE masks.track = tracks.track)""")
    store.note(left_out_by_rendering=asdict(stats), hidden_spans=renderer.hidden_spans)


class _Renderer:
    def __init__(self, store: TrackStore, options: RenderOptions, last_track_id: int) -> None:
        self._store, self._options, self._size_wh = store, options, store.size_wh
        self.candidates = read_candidates(store)  # their ids run from 1 without gaps
        saved_spans = store.get_metadata("hidden_spans") or {}
        self.hidden_spans: dict[int, list[FrameSpan]] = {int(k): v for k, v in saved_spans.items()}
        self._locked, self._shown = read_review_state(store).locked, set(store.tracks())
        self._unused_ids = count(max(last_track_id, get_last_track_id(store)) + 1)
        self._changed_frames: set[int] = set()

    def render_layer(
        self,
        layer: Layer,
        keys: range,
        previous_options: RenderOptions | None,
        stats: RejectionStats,
    ) -> None:
        probabilities, toggled = self._select_candidates(layer, keys, previous_options, stats)
        behind = {c.id for key, c in self.candidates.items() if key >= keys.start} - self._locked
        in_front = self._shown - behind
        appearing = {
            key: candidate.label
            for key in probabilities
            if (candidate := self.candidates[key]).id not in self._shown
            and candidate.id not in self._locked
        }
        for key in appearing:
            self.hidden_spans.pop(key, None)
        self.hidden_spans |= find_duplicate_spans(self._store, appearing, in_front)
        uncovered_frames, frames = set(self._changed_frames), None
        if previous_options:
            frames = uncovered_frames | read_candidate_frames(self._store, toggled)
        keys_in_use = probabilities.keys() | toggled
        for frame, rows in iter_candidate_rows(self._store, keys_in_use, frames):
            is_crowded = len(rows) > self._options.max_objects
            if previous_options and frame not in uncovered_frames and not is_crowded:
                rows = _select_connected_rows(rows, toggled)
            accepted = [
                decode_mask_row(*row)
                for row in rows
                if row[0] in probabilities
                and not is_in_spans(frame, self.hidden_spans.get(row[0], ()))
            ]
            rendered = render_masks(accepted, probabilities, self._size_wh, self._options, stats)
            self._write_masks(frame, {row[0] for row in rows}, rendered, in_front)

    def _select_candidates(
        self,
        layer: Layer,
        keys: range,
        previous_options: RenderOptions | None,
        stats: RejectionStats,
    ) -> tuple[dict[int, float], set[int]]:
        """Return the accepted candidates' probabilities, and the candidates whose state changes."""
        probabilities, toggled = {}, set()
        for key in keys:
            candidate = self.candidates[key]
            label, score = candidate.label, candidate.score
            if candidate.id in self._locked:
                probabilities[key] = score  # it still displaces its copies
                continue
            if is_accepted := layer.accepts(self._options, label, score):
                probabilities[key] = score
            else:
                stats.add_refusal(label, score)
            was_accepted = layer.accepts(previous_options or self._options, label, score)
            if not is_accepted == was_accepted == (candidate.id in self._shown):
                toggled.add(key)
        return probabilities, toggled

    def _write_masks(
        self, frame: int, keys: set[int], rendered: list[FrameMask], in_front: Collection[int]
    ) -> None:
        """Give the candidates `keys` the masks `rendered`. Rows that do not differ stay."""
        store, by_key = self._store, {mask.track_id: mask for mask in rendered}
        stored = {row[0]: row for row in store.read_mask_rows(frame)}
        covers = [row for track, row in stored.items() if track in in_front]
        for key in sorted(keys):
            if (track := self.candidates[key].id) in self._locked:
                continue
            mask, old = by_key.get(key), stored.get(track)
            visible = mask and self._subtract_covers(mask, covers)
            if _is_same_mask(visible, old):
                continue
            self._changed_frames.add(frame)
            if old:
                query = "DELETE FROM masks WHERE frame = ? AND track = ?"
                store.database.execute(query, (frame, track))
            if visible:
                store.put_mask(frame, replace(visible, track_id=self._show_candidate(key)))

    def _subtract_covers(self, mask: FrameMask, covers: list[MaskRow]) -> FrameMask | None:
        """Return None if only a rim of `mask` is left."""
        touching = (decode_mask_row(*row) for row in covers if _boxes_overlap(mask.box, row[2:6]))
        rest = subtract_masks(mask, touching, self._size_wh)
        if rest is mask or rest is None:
            return rest
        min_area = max(self._options.min_area, (1 - CONTAINED_FRACTION) * mask.area)
        return rest if rest.area >= min_area else None

    def _show_candidate(self, key: int) -> int:
        """Return the candidate's track id, after creating the track if it is absent."""
        if not (candidate := self.candidates[key]).id:
            candidate = self.candidates[key] = replace(candidate, id=next(self._unused_ids))
            set_candidate_track(self._store, key, candidate.id)
        if candidate.id not in self._shown:
            self._store.put_track(candidate)
            self._shown.add(candidate.id)
        return candidate.id


def _select_connected_rows(rows: list[MaskRow], keys: Collection[int]) -> list[MaskRow]:
    """Return, in order, the rows that a chain of overlapping boxes joins to one of `keys`."""
    queue = [row for row in rows if row[0] in keys]
    connected = {row[0] for row in queue}
    while queue:
        box = queue.pop()[2:6]
        for row in rows:
            if row[0] not in connected and _boxes_overlap(box, row[2:6]):
                connected.add(row[0])
                queue += [other for other in rows if other[0] == row[0]]
    return [row for row in rows if row[0] in connected]


def _boxes_overlap(first: Box, second: Box) -> bool:
    (left, top, width, height), (x, y, other_width, other_height) = first, second
    return -other_width < x - left < width and -other_height < y - top < height


def _is_same_mask(mask: FrameMask | None, row: MaskRow | None) -> bool:
    if not mask or not row:
        return not mask and not row
    return mask.quality == row[1] and mask.runs.tobytes() == decode_mask_row(*row).runs.tobytes()


def _remove_thresholds(options: RenderOptions) -> RenderOptions:
    return replace(options, threshold=0, class_thresholds={})
