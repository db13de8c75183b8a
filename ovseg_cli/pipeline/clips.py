"""Listing, renaming and removing the clips of an output directory."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from ovseg_cli.core.atomic import remove
from ovseg_cli.core.errors import OvsegError
from ovseg_cli.pipeline.naming import check_clip_name
from ovseg_cli.store.errors import UnreadableStoreError
from ovseg_cli.store.fingerprints import upgrade_fingerprint
from ovseg_cli.store.index import Index
from ovseg_cli.store.managed_output import ManagedOutput
from ovseg_cli.store.output_directory import OutputDirectory
from ovseg_cli.store.review_state import ReviewProgress, get_review_progress
from ovseg_cli.store.track_store import TrackStore


@dataclass(frozen=True)
class ClipSummary:
    id: int
    name: str
    source: Path
    frame_count: int
    classes: list[str]  # that were searched for
    preset: str
    progress: ReviewProgress


def list_clips(out: OutputDirectory, index: Index) -> list[ClipSummary]:
    """Unreadable stores are omitted, and added to the index's `store_errors`."""
    clips = []
    for name, entry in index.finished(out).items():
        try:
            with TrackStore(out.store(name)) as store:
                facts, frame_count = store.facts, store.count_frames()[0]
                preset = upgrade_fingerprint(facts.fingerprint)["settings"]["preset"]
                details = frame_count, facts.classes, str(preset), get_review_progress(store)
            clips.append(ClipSummary(entry.listing.id, name, entry.source.path, *details))
        except UnreadableStoreError as error:
            index.store_errors[name] = str(error)
    return clips


def rename_clip(out: OutputDirectory, index: Index, name: str, new_name: str) -> None:
    """The caller holds the lock, and has synchronized `index`.

    Renaming the store is the one step that counts: `Index.load` knows it by the id in it.
    """
    check_clip_name(new_name)
    if name in index.store_errors:
        raise UnreadableStoreError(index.store_errors[name])
    if (entry := index.clips[name]).listing.frames:
        raise OvsegError(f"the --match file of {name} dictates its name")
    for other in (*index.clips, *index.store_errors):
        if other != name and other.casefold() == new_name.casefold():
            raise OvsegError(f"{out.path} already has a clip {other!r}")
    if new_name == name:
        return
    with TrackStore(out.store(name)) as store:
        store.database.execute("BEGIN EXCLUSIVE")  # wait for an edit that is being saved
    out.store(name).rename(out.store(new_name))
    entry.listing = replace(entry.listing, name=new_name)
    index.clips = {new_name if key == name else key: value for key, value in index.clips.items()}
    index.save(out)
    remove(out.unfinished(name))
    _move_overlay(out, name, new_name)


def remove_clips(out: OutputDirectory, index: Index, names: Collection[str]) -> list[Path]:
    """The caller holds the lock. Return the paths to which the stores were moved."""
    moved = []
    for name in names:
        if out.store(name).exists():
            moved.append(out.retire(name))
        ManagedOutput(out, out.overlay(name)).delete()
        remove(out.unfinished(name))
        index.clips.pop(name, None)
        index.store_errors.pop(name, None)
    index.save(out)
    return moved


def _move_overlay(out: OutputDirectory, name: str, new_name: str) -> None:
    old = ManagedOutput(out, out.overlay(name))
    if not old.is_unmodified() or not old.exists():
        old.delete()
        return
    with ManagedOutput(out, out.overlay(new_name)).write() as partial:
        old.target.rename(partial)
