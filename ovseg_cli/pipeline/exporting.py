"""Keeping a directory's exports in step with its stores, without losing the user's changes."""

import logging
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Self

from ovseg_cli.core.atomic import make_partial_path, remove
from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.files import file_stamp, value_digest
from ovseg_cli.formats import overlay
from ovseg_cli.formats.dataset import Clip, Dataset
from ovseg_cli.formats.omissions import describe_omissions
from ovseg_cli.formats.options import NO_FILTER, ExportOptions
from ovseg_cli.formats.split import VAL
from ovseg_cli.formats.wording import format_count, format_names
from ovseg_cli.pipeline.export_directory import ExportDirectory
from ovseg_cli.pipeline.export_request import add_frame_exports, choose_formats, resolve_names
from ovseg_cli.pipeline.snapshot import Snapshot, take_snapshot
from ovseg_cli.store.export_records import SplitRecord
from ovseg_cli.store.index import Index
from ovseg_cli.store.managed_output import ManagedOutput
from ovseg_cli.store.output_directory import OVERLAYS, OutputDirectory, refuse_overwriting
from ovseg_cli.store.review_state import is_clip_accepted
from ovseg_cli.store.track_store import TrackStore
from ovseg_cli.store.variant_directory import VariantDirectory

Notes = dict[Path, list[str]]  # by export: its filters, and what it omits or cannot represent

_logger = logging.getLogger("ovseg")


class ExportError(OvsegError):
    """Some exports failed. `notes` has the others, which are up to date."""

    def __init__(self, message: str, notes: Notes | None = None) -> None:
        super().__init__(message)
        self.notes = notes or {}


class Exporter:
    """The caller holds the directory's lock. Leaving a `with` block deletes the snapshots."""

    def __init__(self, out: OutputDirectory, index: Index) -> None:
        self._out, self._index = out, index
        self._main = ExportDirectory(out, index)
        self._snapshot_directories: list[Path] = []
        self.store_errors = dict(index.store_errors)  # of the unreadable stores met so far

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for directory in self._snapshot_directories:
            remove(directory)

    def targets(self, formats: Iterable[str], with_frames: bool) -> list[Path]:
        requested = add_frame_exports(dict.fromkeys(formats, ExportOptions(frames=with_frames)))
        return [self._out.export(name) for name in (*requested, *self._main.records.exports)]

    def export(
        self,
        formats: Iterable[str],
        options: ExportOptions,
        *,
        overlays: bool = False,
        to: Path | str | None = None,
    ) -> Notes:
        """Write `formats` with `options`, and refresh the destination's other exports."""
        options = resolve_names(options, self._index, self._out)
        overlays = overlays or options.trails > 0
        if to is None or Path(to).resolve() == self._out.resolved_path:
            return self._export(self._main, list(formats), options, overlays)
        directory = VariantDirectory(Path(to), self._out.overwrite)
        directory.check_location()
        if options.accepted:
            self._require_accepted_clip(options)
        with directory.claimed():
            variant = ExportDirectory(directory, self._index, self._main)
            relative_path = self._out.make_relative(directory.resolved_path)
            if relative_path not in self._main.records.variants:
                if variant.records.exports:
                    directory.require_overwrite(f"{to} was not exported from {self._out.path}")
                self._main.records.variants.append(relative_path)
            return self._export(variant, list(formats), options, overlays)

    def bring_up_to_date(self, requested: Mapping[str, ExportOptions]) -> Notes:
        """Refresh every export, and write these formats too. An existing one keeps its filters.

        Clips whose stores are unreadable are omitted, and listed in `store_errors`.
        """
        self._main.forget_deleted_exports()
        recorded = self._main.get_recorded_options()
        with_filters = {
            name: replace(recorded.get(name, options), frames=options.frames)
            for name, options in requested.items()
        }
        return self._update(self._main, with_filters)

    def _export(
        self,
        destination: ExportDirectory,
        formats: list[str],
        options: ExportOptions,
        overlays: bool,
    ) -> Notes:
        destination.forget_deleted_exports()
        has_exports = bool(destination.records.exports)
        formats = choose_formats(formats, options, overlays=overlays, has_exports=has_exports)
        if options.accepted and destination is self._main:
            self._require_accepted_clip(options)
        if options.val_clips:
            destination.records.split = self._make_given_split(options.val_clips)
        overlay_options = replace(options.filters, trails=options.trails)
        requested = dict.fromkeys(formats, replace(options, val_clips=(), trails=0.0))
        if overlays and destination is not self._main:
            requested[OVERLAYS] = overlay_options
        names = *add_frame_exports(requested), *destination.records.exports
        inputs = (file for entry in self._index.clips.values() for file in entry.source.files)
        refuse_overwriting(inputs, map(destination.directory.export, names))
        is_drawn_here = overlays and destination is self._main
        return self._update(destination, requested, overlay_options if is_drawn_here else None)

    def _update(
        self,
        destination: ExportDirectory,
        requested: Mapping[str, ExportOptions],
        overlay_options: ExportOptions | None = None,
    ) -> Notes:
        requested = add_frame_exports(requested, destination.get_recorded_options())
        stamps = {clip.name: file_stamp(clip.path) for clip in self._list_clips()}
        outdated = {
            name: options
            for name, options in requested.items()
            if self.store_errors
            or not destination.is_current(
                name, destination.compute_signature(name, options, stamps)
            )
        }
        failures = self._write_exports(destination, outdated) if outdated else {}
        records = destination.records.exports
        notes = {
            destination.directory.export(name): records[name].notes
            for name in requested
            if name in records and name not in failures
        }
        if overlay_options:
            try:
                notes[self._out.path / OVERLAYS] = self._draw_overlays(overlay_options)
            except OvsegError as error:
                failures[OVERLAYS] = str(error)
        for name in self._index.exports:  # 0.2.0's records, whose checksums become manifests
            self._main.get_output(name)
        self._warn_of_outdated_exports(destination, stamps)
        destination.save_records()
        self._index.exports = {}
        self._index.save(self._out)
        if failures:
            messages = (f"{name}: {message}" for name, message in failures.items())
            raise ExportError("; ".join([*messages, *self.store_errors.values()]), notes)
        return notes

    def _write_exports(
        self, destination: ExportDirectory, outdated: Mapping[str, ExportOptions]
    ) -> dict[str, str]:
        """Return the error of each export that failed. It does not stop the others."""
        selections = [options.clips for options in outdated.values()]
        snapshot = self._take_snapshot(set().union(*selections) if all(selections) else ())
        if self.store_errors and not snapshot.clips:
            return {}  # the earlier exports are all that is left of the labels
        failures, selected = {}, {}
        store_notes = [f"{n} is omitted: its track store is unreadable" for n in self.store_errors]
        for name, options in outdated.items():
            signature = destination.compute_signature(name, options, snapshot.stamps)
            if destination.is_current(name, signature):
                continue
            if options.filters not in selected:
                selected[options.filters] = self._select_clips(snapshot, options)
            clips, notes = selected[options.filters]
            # The previous version may be the only copy of a store that has become unreadable.
            record = destination.records.exports.get(name)
            is_only_copy = not set(store_notes) <= set(record.notes if record else ())
            try:
                if clips:
                    dataset = self._make_dataset(clips, options, destination.split)
                    dataset.notes += store_notes + notes
                    destination.write_export(name, dataset, signature, keep_previous=is_only_copy)
                else:
                    notes = [*store_notes, *notes, "it is absent while it would have no clip"]
                    destination.delete_export(name, options, notes, keep_previous=is_only_copy)
            except OvsegError as error:
                failures[name] = str(error)
        return failures

    def _select_clips(
        self, snapshot: Snapshot, options: ExportOptions
    ) -> tuple[list[Clip], list[str]]:
        """Return the clips that `options` select, and notes on what the filters omit."""
        names = set(options.clips)
        clips = [clip for clip in snapshot.clips if not names or clip.name in names]
        notes = [f"filtered by {filters}"] if (filters := options.format_filters()) else []
        if options.accepted:
            unchecked_names = {clip.name for clip in clips if not _is_accepted(clip)}
            clips = [clip for clip in clips if clip.name not in unchecked_names]
            if unchecked_names:
                notes.append(
                    f"it omits {format_count(len(unchecked_names), 'clip')} whose review is "
                    f"incomplete: {format_names(sorted(unchecked_names))}"
                )
        return clips, notes + describe_omissions(self._make_dataset(clips, options))

    def _require_accepted_clip(self, options: ExportOptions) -> None:
        for clip in self._list_clips(options.clips):
            with suppress(OvsegError):  # the snapshot reports an unreadable store
                if _is_accepted(clip):
                    return
        raise OvsegError(
            "--accepted leaves no clip: accept or drop each of a clip's tracks, "
            "in `ovseg review` or with `ovseg tracks accept --all`"
        )

    def _make_given_split(self, validation_names: Collection[str]) -> SplitRecord:
        digests = {name: entry.digest for name, entry in self._index.finished(self._out).items()}
        subsets = {digests[name]: VAL for name in validation_names if name in digests}
        if subsets.keys() >= set(digests.values()):
            raise OvsegError("--val-clips leaves no clip for training, since copies count too")
        return SplitRecord(subsets, is_given=True)

    def _draw_overlays(self, options: ExportOptions) -> list[str]:
        """Draw the selected clips' overlays, except those that are up to date."""
        clips, notes = self._select_clips(self._take_snapshot(options.clips), options)
        style = replace(options, clips=(), accepted=False)
        suffix = "" if style == NO_FILTER else f":{value_digest(asdict(style))}"
        for clip in self._make_dataset(clips, options).iter_clips():
            entry, version = self._index.clips[clip.name], clip.store.revision + suffix
            output = ManagedOutput(self._out, self._out.overlay(clip.name))
            if entry.overlay != version or not (output.exists() and output.is_unmodified()):
                with output.write() as partial:
                    overlay.write(clip, partial)
                entry.overlay = version
        return notes

    def _warn_of_outdated_exports(self, updated: ExportDirectory, stamps: dict[str, str]) -> None:
        """Name what was not refreshed: the other directories' exports, and overlays."""
        command = f"ovseg export {self._out.path}"
        if updated is not self._main:
            self._main.forget_deleted_exports()
            _warn_if_outdated(self._main, stamps, command)
        for relative_path in self._main.records.variants:
            directory = VariantDirectory((self._out.resolved_path / relative_path).resolve())
            if directory.path != updated.directory.resolved_path:
                with suppress(OvsegError, OSError):  # exporting to it would report the cause
                    variant = ExportDirectory(directory, self._index, self._main)
                    _warn_if_outdated(variant, stamps, f"{command} --to {directory.path}")
        if names := self._find_outdated_overlays(stamps):
            _logger.warning(
                "Warning: the overlays of %s predate the latest changes: `%s --overlay` draws them",
                format_names(names),
                command,
            )

    def _find_outdated_overlays(self, stamps: dict[str, str]) -> list[str]:
        """No store is opened while all are as they were when none was outdated."""
        signature = value_digest([stamps, [self._index.clips[name].overlay for name in stamps]])
        if signature == self._main.records.overlay_signature:
            return []
        if not (names := list(filter(self._is_overlay_outdated, stamps))):
            self._main.records.overlay_signature = signature
        return names

    def _is_overlay_outdated(self, name: str) -> bool:
        if self._out.overlay(name).exists():
            with suppress(OvsegError), TrackStore(self._out.store(name)) as store:
                return self._index.clips[name].overlay.partition(":")[0] != store.revision
        return False

    def _list_clips(self, names: Collection[str] = ()) -> list[Clip]:
        """Return the finished clips among `names`, or all if it is empty."""
        return [
            Clip(name, entry.listing, entry.source, entry.stamp, self._out.store(name))
            for name, entry in self._index.finished(self._out).items()
            if not names or name in names
        ]

    def _take_snapshot(self, names: Collection[str]) -> Snapshot:
        self._snapshot_directories.append(make_partial_path(self._out.index.with_suffix("")))
        snapshot = take_snapshot(self._list_clips(names), self._snapshot_directories[-1])
        self.store_errors |= snapshot.errors
        return snapshot

    def _make_dataset(
        self, clips: list[Clip], options: ExportOptions, split: SplitRecord | None = None
    ) -> Dataset:
        index = self._index
        return Dataset(clips, index.classes, index.split, options, split or SplitRecord())


def _is_accepted(clip: Clip) -> bool:
    with TrackStore(clip.path) as store:
        return is_clip_accepted(store)


def _warn_if_outdated(destination: ExportDirectory, stamps: dict[str, str], command: str) -> None:
    paths = [
        str(path)
        for name, options in destination.get_recorded_options().items()
        if (path := destination.directory.export(name)).exists()
        and destination.records.exports[name].signature
        != destination.compute_signature(name, options, stamps)
    ]
    if paths:
        _logger.warning("Warning: out of date: %s. `%s` refreshes", format_names(paths), command)
