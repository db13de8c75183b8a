import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from ovseg_cli.core.results import FinishedFrame, FrameMask, TrackSummary
from ovseg_cli.store.output_directory import OutputDirectory
from ovseg_cli.store.recorder import INTERRUPTED_WARNING, create_recorder
from ovseg_cli.store.recovery import RecordingPaths, find_unfinished_recordings, recover_recordings
from ovseg_cli.store.track_store import ClipMetadata, TrackStore
from ovseg_cli.video.frames import Frame
from ovseg_cli.video.pyav_reader import PyAVReader


def write_crashed_recording(tmp_path, frame_count, frame_rate=24, size_wh=(64, 48)):
    """Copy the files while they are open, which is the state that `kill -9` leaves.

    Frame N has the grey level 10 N, and the only mask of track N + 1.
    """
    width, height = size_wh
    frames = [
        Frame(index, index / frame_rate, np.full((height, width, 3), 10 * index, np.uint8))
        for index in range(frame_count)
    ]
    facts = ClipMetadata("live", "", frame_rate, ["cat"], {})
    paths = RecordingPaths(OutputDirectory(tmp_path / "running"), "live")
    with create_recorder(paths, facts, frames[0]) as recorder:
        for frame in frames:
            runs = np.array([0, 1, width * height - 1])
            masks = [FrameMask(frame.index + 1, runs, (0, 0, 1, 1), 0.9)]
            tracks = [TrackSummary(frame.index + 1, "cat", 0.5)]
            result = FinishedFrame(frame.index, frame.seconds, size_wh, False, masks, tracks, ())
            recorder.append_frame(frame, result)
        shutil.copytree(tmp_path / "running", tmp_path / "out")
    return RecordingPaths(OutputDirectory(tmp_path / "out"), "live")


def recover_clip(paths):
    """Return the number of frames, after checking that the recording and the store agree."""
    with paths.out.claimed():
        recover_recordings(paths.out)
    assert not find_unfinished_recordings(paths.out)
    reader = PyAVReader(paths.mp4)
    frames = list(reader)
    assert not reader.warnings
    assert [round(frame.image.mean() / 10) for frame in frames] == list(range(len(frames)))
    with TrackStore(paths.out.store("live")) as store:
        stored_seconds = [frame.seconds for frame in store.frames(("cat",))]
        assert stored_seconds == pytest.approx([frame.seconds for frame in frames], abs=1e-4)
        assert len(store.tracks()) == len(frames)
        assert store.source.path == paths.mp4
        assert store.facts.fingerprint["video"] == store.source.digest()
        assert store.warnings == [INTERRUPTED_WARNING]
    return len(frames)


@pytest.mark.parametrize(
    ("frame_count", "frame_rate", "size_wh"),
    [(1, 24, (64, 48)), (3, 0.1, (64, 48)), (20, 240, (64, 48)), (5, 24, (65, 47))],
)
def test_a_crash_loses_no_appended_frame(tmp_path, frame_count, frame_rate, size_wh):
    paths = write_crashed_recording(tmp_path, frame_count, frame_rate, size_wh)
    assert recover_clip(paths) == frame_count


def test_the_store_is_trimmed_to_a_truncated_video(tmp_path):
    paths = write_crashed_recording(tmp_path, 20)
    paths.journal.write_bytes(paths.journal.read_bytes()[:-100])
    assert 10 < recover_clip(paths) < 20


def test_the_video_is_trimmed_to_the_store(tmp_path):
    paths = write_crashed_recording(tmp_path, 6)
    with TrackStore(paths.store) as store:
        store.drop_frames_from(4)
        store.commit()
    assert recover_clip(paths) == 4


@pytest.mark.parametrize(
    ("owner", "function_name"), [(TrackStore, "finish"), (Path, "replace"), (shutil, "rmtree")]
)
def test_an_interrupted_recovery_is_completed_by_the_next(
    tmp_path, monkeypatch, owner, function_name
):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    paths = write_crashed_recording(tmp_path, 6)
    with paths.out.claimed(), monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(owner, function_name, interrupt)
        recover_recordings(paths.out)
    assert recover_clip(paths) == 6


@pytest.mark.parametrize("file_name", ["video.nut", "tracks.sqlite"])
def test_a_damaged_recording_is_kept_and_named(tmp_path, caplog, file_name):
    paths = write_crashed_recording(tmp_path, 6)
    TrackStore(paths.store).close()
    (paths.work_directory / file_name).write_bytes(b"damaged" * 100)
    with paths.out.claimed():
        recover_recordings(paths.out)
    kept = paths.mp4.with_suffix(".damaged")
    assert str(kept) in caplog.text and not find_unfinished_recordings(paths.out)
    assert (kept / "video.nut").exists() and (kept / "tracks.sqlite").exists()


def test_nothing_heavy_is_imported_without_a_recording(tmp_path):
    script = """
import pathlib, sys
from ovseg_cli.store.recovery import OutputDirectory, recover_recordings
recover_recordings(OutputDirectory(pathlib.Path(sys.argv[1])))
assert not {"av", "numpy", "cv2", "onnxruntime"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
