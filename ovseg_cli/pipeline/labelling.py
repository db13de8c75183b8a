"""Labelling one clip, wherever that runs, with checkpoints from which to carry on."""

import errno
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from ovseg_cli.core.atomic import remove, remove_partials, replace_file, write_atomically
from ovseg_cli.core.errors import OvsegError, describe
from ovseg_cli.core.geometry import size_of
from ovseg_cli.core.region import rasterize_region
from ovseg_cli.formats import overlay
from ovseg_cli.formats.dataset import Clip, ClipView
from ovseg_cli.formats.options import NO_FILTER
from ovseg_cli.pipeline.admission import Labelling
from ovseg_cli.pipeline.segmenter import Segmenter
from ovseg_cli.store.check import find_page_defect
from ovseg_cli.store.errors import UnreadableStoreError, get_result_code
from ovseg_cli.store.fingerprints import Fingerprint, get_render_options, reading_of
from ovseg_cli.store.layers import read_layers
from ovseg_cli.store.listing import Listing
from ovseg_cli.store.managed_output import ManagedOutput
from ovseg_cli.store.output_directory import OutputDirectory
from ovseg_cli.store.review_state import read_review_state
from ovseg_cli.store.track_store import ClipMetadata, TrackStore
from ovseg_cli.store.updates import add_tracks, replace_unchecked_tracks
from ovseg_cli.store.writers import CausalWriter, WholeClipWriter
from ovseg_cli.tracking.checkpoint import decode_checkpoint, encode_checkpoint
from ovseg_cli.video.frames import Frame, Selection
from ovseg_cli.video.prefetch import prefetched
from ovseg_cli.video.source import Source

Advance = Callable[[int], object]  # is told how many more frames are done


@dataclass(frozen=True)
class Task:
    name: str
    source: Source
    selection: Selection
    out: OutputDirectory
    settings: Fingerprint
    listed_frames: int | None  # as a benchmark counts them
    labelling: Labelling | None
    needs_overlay: bool
    checkpoint_seconds: float


@dataclass(frozen=True)
class Outcome:
    name: str
    stamp: str = ""
    error: str = ""
    is_fatal: bool = False  # the other clips would fail too
    overlay_revision: str = ""  # of the store, when its overlay was drawn
    message: str = ""  # of the edit that changed an existing store


def run_task(task: Task, segmenter: Segmenter, advance: Advance) -> Outcome:
    try:
        work, lock_path = task.out.unfinished(task.name), task.out.get_lock_path(task.name)
        for path in (work, lock_path):
            path.parent.mkdir(exist_ok=True)
        # A worker may outlive its run for a moment, or be thought dead by its cluster.
        with FileLock(lock_path):
            stamp, message = _label(task, segmenter, work, advance) if task.labelling else ("", "")
            shutil.rmtree(work, ignore_errors=True)
            revision = _draw_overlay(task, stamp) if task.needs_overlay else ""
        return Outcome(task.name, stamp, overlay_revision=revision, message=message)
    except Exception as error:  # whatever one clip does, the rest must go on
        return Outcome(task.name, error=describe(error), is_fatal=_is_full_disk(error))


def _draw_overlay(task: Task, stamp: str) -> str:
    """Return the store's revision from before drawing, so that an edit meanwhile outdates it."""
    clip = Clip(task.name, Listing(0, task.name), task.source, stamp, task.out.store(task.name))
    output = ManagedOutput(task.out, task.out.overlay(task.name))
    with output.write() as partial, TrackStore(clip.path) as store:
        revision = store.revision
        overlay.write(ClipView(clip, store, NO_FILTER), partial)
    return revision


def _label(task: Task, segmenter: Segmenter, work: Path, advance: Advance) -> tuple[str, str]:
    """Return the source's stamp, and the message of the edit that changed an existing store."""
    segmenter = segmenter.derive(task.settings, task.out)
    if segmenter.fingerprint != task.settings:
        raise OvsegError("this worker's ovseg, models or device differ from the first worker's")
    source, target = task.source, task.out.store(task.name)
    reader, stamp = source.open(), source.stamp()
    fingerprint = task.settings | reading_of(source, task.selection) | {"video": source.digest()}
    if _is_done(task, fingerprint):
        return stamp, ""
    path, labels = str(source.path.resolve()), segmenter.wanted.labels
    facts = ClipMetadata(task.name, path, reader.frame_rate, labels, fingerprint)
    options = get_render_options(fingerprint)
    unfinished, checkpoint = work / "tracks.sqlite", work / "state.npz"
    engine = segmenter.new_engine()
    can_resume = checkpoint.exists() and _fingerprint_of(unfinished) == fingerprint
    if can_resume and (saved := decode_checkpoint(checkpoint.read_bytes())):
        remove_partials(work)
        engine.tracker.state, engine.linker = saved
        advance(engine.tracker.state.frame_count)
    else:
        remove(work)  # it may be a file: 0.2.0 kept the lock of clip `q` at `q.lock`
        work.mkdir()
        TrackStore.create(unfinished, facts, source).close()
    tracker, state = engine.tracker, engine.tracker.state
    with TrackStore(unfinished) as store:
        store.drop_frames_from(state.first_unfinished)
        writer: CausalWriter | WholeClipWriter = (
            CausalWriter(store, engine)
            if segmenter.settings.causal
            else WholeClipWriter(store, options if task.labelling is Labelling.CREATE else None)
        )
        due = time.monotonic() + task.checkpoint_seconds
        for frame in _counted(prefetched(reader.read(task.selection, state.next_index)), advance):
            if options.region:  # raises at the first frame if the region is outside it
                rasterize_region(options.region, size_of(frame.image))
            writer.add_frames(tracker.step(frame))
            if time.monotonic() >= due:
                writer.commit()  # first, so that the store is never behind the state
                with write_atomically(checkpoint) as partial:
                    partial.write_bytes(encode_checkpoint(state, engine.linker))
                due = time.monotonic() + task.checkpoint_seconds
        writer.add_frames(tracker.flush())
        writer.finish()
        store.finish(reader.warnings, state.stats, reader.frames_met)
        _check_whole(task, store.count_frames()[0], stamp)
    return stamp, _merge_into_clip(task, unfinished, target)


def _merge_into_clip(task: Task, finished_path: Path, target: Path) -> str:
    if task.labelling is Labelling.CREATE:
        if target.exists():  # its video has changed
            with TrackStore(target) as store:
                if read_review_state(store).locked:
                    raise OvsegError(f"{task.name} was corrected while it was being labelled")
        replace_file(finished_path, target)
        return ""
    with TrackStore(target) as store, TrackStore(finished_path) as new_store:
        update = add_tracks if task.labelling is Labelling.ADD else replace_unchecked_tracks
        return update(store, new_store).message


def _is_done(task: Task, fingerprint: Fingerprint) -> bool:
    """A cluster may repeat the task of a worker that it thought dead."""
    if not (stored := _fingerprint_of(path := task.out.store(task.name))):
        return False
    if task.labelling is Labelling.ADD:
        return all(label in stored["classes"] for label in fingerprint["classes"])
    with TrackStore(path) as store:
        return stored == fingerprint and len(read_layers(store)) == 1


def _check_whole(task: Task, frames: int, stamp: str) -> None:
    if not frames:
        raise OvsegError(f"--start, --end and --every leave no frame of {task.source.path}")
    if task.listed_frames not in (None, frames):
        raise OvsegError(f"{task.source.path} did not decode to the {task.listed_frames} listed")
    if task.source.stamp() != stamp:
        raise OvsegError(f"{task.source.path} changed while it was being labelled")


def _fingerprint_of(path: Path) -> Fingerprint | None:
    """Return None for an absent or damaged store, so that its clip starts again."""
    if not path.exists():
        return None
    try:
        with TrackStore(path) as store:
            return None if find_page_defect(store) else store.facts.fingerprint
    except UnreadableStoreError:
        return None


def _counted(frames: Iterable[Frame], advance: Advance) -> Iterator[Frame]:
    for frame in frames:
        yield frame
        advance(1)


def _is_full_disk(error: Exception) -> bool:
    if isinstance(error, sqlite3.Error):
        return get_result_code(error) == sqlite3.SQLITE_FULL
    return getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
