"""Turning what a live run wrote into a finished clip, however the run ended.

A live run appends to a video journal and a track store in `recordings/.unfinished/<clip>/`.
"""

import logging
import sqlite3
from dataclasses import dataclass
from pathlib import Path

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.files import file_digest
from ovseg_cli.store.output_directory import RECORDINGS, OutputDirectory
from ovseg_cli.store.track_store import TrackStore

_UNFINISHED = Path(RECORDINGS, ".unfinished")


@dataclass(frozen=True)
class RecordingPaths:
    out: OutputDirectory
    clip_name: str

    @property
    def work_directory(self) -> Path:
        return self.out.path / _UNFINISHED / self.clip_name

    @property
    def journal(self) -> Path:
        return self.work_directory / "video.nut"

    @property
    def store(self) -> Path:
        return self.work_directory / "tracks.sqlite"

    @property
    def mp4(self) -> Path:
        return self.out.path / RECORDINGS / f"{self.clip_name}.mp4"


def find_unfinished_recordings(out: OutputDirectory) -> list[RecordingPaths]:
    """Needs no lock, but then includes the recording of a run that is in progress."""
    entries = sorted((out.path / _UNFINISHED).glob("[!.]*"))
    return [RecordingPaths(out, entry.name) for entry in entries if entry.is_dir()]


def recover_recordings(out: OutputDirectory) -> None:
    """Finish every live recording in `out`. The caller holds the directory lock.

    It is idempotent, so the next call completes an interrupted one. `Index.load` then lists the
    new stores.
    """
    for paths in find_unfinished_recordings(out):
        _finish_recording(paths)


def _finish_recording(paths: RecordingPaths) -> None:
    from ovseg_cli.core.atomic import remove, remove_partials

    remove_partials(paths.mp4.parent)
    remove_partials(paths.work_directory.parent)
    try:
        # The store is created first and moved last: without it, nothing is left to keep.
        if paths.store.exists() and _write_mp4_and_trim_store(paths):
            paths.store.replace(paths.out.store(paths.clip_name))
    except (OvsegError, sqlite3.DatabaseError) as error:
        if isinstance(error.__cause__ or error, sqlite3.OperationalError):
            raise  # a full disk or an I/O error, which a later call may not meet
        kept = paths.work_directory.rename(paths.mp4.with_suffix(".damaged"))
        logging.getLogger(__name__).warning(
            "Warning: the recording %s is damaged: its files were moved to %s",
            paths.clip_name,
            kept,
        )
    else:
        remove(paths.work_directory)


def _write_mp4_and_trim_store(paths: RecordingPaths) -> int:
    """Keep the frames that both the journal and the store contain, and return their count."""
    from ovseg_cli.core.atomic import write_atomically
    from ovseg_cli.video.journal import count_journal_frames, remux_journal

    with TrackStore(paths.store) as store:
        store.database.execute("PRAGMA journal_mode = DELETE")  # merges the write-ahead log
        frame_count, facts = store.count_frames()[0], store.facts
        if not frame_count:
            return 0
        # The journal is behind the store only after a power loss, which may cut its last packet.
        if (packet_count := count_journal_frames(paths.journal)) < frame_count:
            frame_count = packet_count - 1
        if frame_count < 1:
            raise OvsegError(f"{paths.journal} contains no complete frame")
        with write_atomically(paths.mp4) as partial:
            remux_journal(paths.journal, partial, frame_count, facts.frame_rate)
        store.drop_frames_from(frame_count)
        for table in ("tracks", "disputes"):
            query = f"DELETE FROM {table} WHERE track NOT IN (SELECT track FROM masks)"
            store.database.execute(query)
        fingerprint = facts.fingerprint | {"video": file_digest(paths.mp4)}
        store.note(source=str(paths.mp4.resolve()), fingerprint=fingerprint)
        store.finish(store.warnings, store.tally, frame_count)
    return frame_count
