"""A finished output folder: reading, correcting and exporting it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.results import FinishedFrame, TrackSummary
from ovseg_cli.formats.options import NO_FILTER, ExportOptions
from ovseg_cli.pipeline.editor import Editor
from ovseg_cli.store.check import check_store
from ovseg_cli.store.errors import UnreadableStoreError, raise_store_errors
from ovseg_cli.store.format_names import check_formats
from ovseg_cli.store.output_directory import OutputDirectory
from ovseg_cli.store.track_store import TrackStore

if TYPE_CHECKING:
    from ovseg_cli.pipeline.clips import ClipSummary
    from ovseg_cli.store.footage import Footage
    from ovseg_cli.store.index import Index


class Run:
    """Heavy parts are imported when they are needed, so that an edit is quick."""

    def __init__(self, folder: Path | str) -> None:
        self.out = OutputDirectory(Path(folder))
        self.clip_names = self.out.stored_names()
        if not self.clip_names:
            from ovseg_cli.store.recovery import find_unfinished_recordings

            if not find_unfinished_recordings(self.out):
                raise self._make_empty_error()

    def store(self, clip: str | None = None) -> TrackStore:
        """`clip` may be left out, here and below, if there is only one."""
        return TrackStore(self.out.store(self._named(clip)))

    def tracks(self, clip: str | None = None) -> list[TrackSummary]:
        with self.store(clip) as store:
            return list(store.tracks().values())

    def frames(self, clip: str | None = None) -> Iterator[FinishedFrame]:
        with self.store(clip) as store:
            if any(track.label not in self.index.classes.ids for track in store.tracks().values()):
                del self.index  # an edit has added a class
            yield from store.frames(tuple(self.index.classes.ids))

    @contextmanager
    def editing(
        self, clip: str | None = None, *, models: Path | str | None = None, device: str = "auto"
    ) -> Iterator[Editor]:
        """`models` and `device` are as for a `Segmenter`. Only `fix` and `add` load a model."""
        with self.store(clip) as store:
            revision = store.revision
            try:
                yield Editor(store, partial(self.footage, clip), models, device)
            finally:
                if store.revision != revision:
                    self.update_summary(clip)

    def update_summary(self, clip: str | None = None) -> None:
        """Bring the clip's row of `summary.csv` up to date. `editing` does so when it ends."""
        from ovseg_cli.pipeline.summary_file import update_summary_row

        update_summary_row(self.out, self._named(clip))

    def list_clips(self) -> list[ClipSummary]:
        """Return the clips whose stores are readable, in the order of the exports."""
        from ovseg_cli.pipeline.clips import list_clips

        return list_clips(self.out, self.index)

    def rename_clip(self, clip: str, new_name: str) -> None:
        """Its id, tracks and video file stay. `export` then refreshes the exports."""
        from ovseg_cli.pipeline.clips import rename_clip

        with self._open_for_writing(self.out) as index:
            rename_clip(self.out, index, self._named(clip), new_name)

    def remove_clips(self, *clips: str) -> list[Path]:
        """Move their stores to `tracks/replaced`, and return those paths."""
        from ovseg_cli.pipeline.clips import remove_clips

        with self._open_for_writing(self.out) as index:
            names = [clip if clip in index.clips else self._named(clip) for clip in clips]
            return remove_clips(self.out, index, dict.fromkeys(names))

    def refresh_exports(self) -> dict[Path, list[str]]:
        """As `export` without arguments, but it adds no format, and needs no clip."""
        from ovseg_cli.pipeline.exporting import Exporter

        with self._open_for_writing(self.out) as index, Exporter(self.out, index) as exporter:
            return exporter.bring_up_to_date({})

    def footage(self, clip: str | None = None) -> Footage:
        from ovseg_cli.store.footage import Footage

        if not (entry := self.index.clips.get(name := self._named(clip))):
            raise UnreadableStoreError(self.index.store_errors[name])
        return Footage(entry.source, entry.stamp)

    @cached_property
    def index(self) -> Index:
        from ovseg_cli.store.index import Index

        return Index.load(self.out)

    def export(
        self,
        formats: Iterable[str] = (),
        options: ExportOptions = NO_FILTER,
        *,
        overlays: bool = False,
        overwrite: bool = False,
        to: Path | str | None = None,
    ) -> dict[Path, list[str]]:
        """Write these formats, and refresh earlier exports. Returns each one's notes.

        Live clips that were interrupted are finished first.
        If a store is unreadable, the other clips are exported and then `OvsegError` names it.
        """
        from ovseg_cli.pipeline.exporting import Exporter

        out, names = OutputDirectory(self.out.path, overwrite), list(formats)
        check_formats(names)
        with self._open_for_writing(out):
            if not self.clip_names:
                raise self._make_empty_error()
            with Exporter(out, self.index) as exporter:
                notes = exporter.export(names, options, overlays=overlays, to=to)
        raise_store_errors(exporter.store_errors)
        return notes

    def find_store_errors(self, clips: Iterable[str]) -> dict[str, str]:
        """Check these clips' stores in full. Return the error of each unreadable one, by clip."""
        errors = {}
        for clip in clips:
            try:
                with self.store(clip) as store:
                    check_store(store)
            except UnreadableStoreError as error:
                errors[clip] = str(error)
        return errors

    def require_clips(self) -> list[str]:
        """Return `clip_names`, or raise if the only clips are unfinished live ones."""
        if not self.clip_names:
            raise OvsegError(
                f"{self.out.path} holds only an unfinished live clip: `ovseg export` finishes it"
            )
        return self.clip_names

    @contextmanager
    def _open_for_writing(self, out: OutputDirectory) -> Iterator[Index]:
        """Hold the directory's lock with a current index, and refresh `summary.csv` afterwards."""
        from ovseg_cli.pipeline.summary_file import refresh_summary
        from ovseg_cli.store.clip_state import read_clip_states
        from ovseg_cli.store.index import Index
        from ovseg_cli.store.recovery import recover_recordings

        with out.claimed():
            recover_recordings(out)
            self.clip_names, self.index = out.stored_names(), Index.load(out)
            errors = dict(self.index.store_errors)
            states = read_clip_states(out, self.index.finished(out), errors)
            self.index.synchronize(out, states)
            try:
                yield self.index
            finally:
                self.clip_names = out.stored_names()
                refresh_summary(out, self.index, states)

    def _make_empty_error(self) -> OvsegError:
        return OvsegError(
            f"{self.out.path} holds no labelled clips: give the --out of `ovseg segment`"
        )

    def _named(self, clip: str | None) -> str:
        names = self.require_clips()
        if clip is None and len(names) == 1:
            return names[0]
        for name in (clip, Path(clip).stem, Path(clip).stem.lstrip(".")) if clip else ():
            if name in names:
                return name
        if clip:  # the file's stem differs from the clip's name if either was renamed
            entries, stems = self.index.finished(self.out).items(), (clip, Path(clip).stem)
            if len(matches := [name for name, e in entries if e.source.path.stem in stems]) == 1:
                return matches[0]
        problem = f"has no clip {clip!r}" if clip else f"has {len(names)} clips, so give --clip"
        raise OvsegError(
            f"{self.out.path} {problem}: {', '.join(names[:5])}{', …' * (len(names) > 5)}"
        )
