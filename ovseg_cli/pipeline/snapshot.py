"""Private copies of the stores, so that an edit during an export reaches all formats or none."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from ovseg_cli.core.files import file_stamp
from ovseg_cli.formats.dataset import Clip
from ovseg_cli.store.check import check_store
from ovseg_cli.store.errors import UnreadableStoreError
from ovseg_cli.store.track_store import TrackStore


@dataclass
class Snapshot:
    clips: list[Clip] = field(default_factory=list)  # the readable ones, with their copies' paths
    stamps: dict[str, str] = field(default_factory=dict)  # of their stores, when copied
    errors: dict[str, str] = field(default_factory=dict)  # of the others, by clip name


def take_snapshot(clips: list[Clip], directory: Path) -> Snapshot:
    """Check each clip's store and copy it into `directory`.

    One store is open at a time, and an edit waits only while its own store is being read.
    """
    snapshot = Snapshot()
    directory.mkdir()
    for clip in clips:
        copy_path = directory / clip.path.name
        try:
            with TrackStore(clip.path) as store, store.copy_labels(copy_path):
                check_store(store, labels_only=True)
                snapshot.stamps[clip.name] = file_stamp(clip.path)
        except UnreadableStoreError as error:
            snapshot.errors[clip.name] = str(error)
        else:
            snapshot.clips.append(replace(clip, path=copy_path))
    return snapshot
