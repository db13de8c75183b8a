"""Whole runs of the command that fail, stop, change and share out their work."""

import csv
import errno
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import cv2
import footage
import psutil
import pytest
import stored

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.store.track_store import TrackStore
from ovseg_cli.tracking.checkpoint import decode_checkpoint

CHECKPOINT = "tracks/.unfinished/long/state.npz"
COMMAND = [sys.executable, "-m", "ovseg_cli"]


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    """In the long one the cat leaves and comes back."""
    folder = tmp_path_factory.mktemp("batch")
    places = [*range(250, -130, -25), *[-130] * 75, *range(-130, 300, 15)]
    footage.save(folder / "long.mp4", footage.cat_walk(places)[0])
    footage.save(folder / "=short.mp4", footage.cat_walk(range(150, 230, 8))[0])
    return folder


def job(inputs, out, *more):
    return ["segment", *map(str, [inputs, "--out", out, *more]), "--classes", "cat", "--no-overlay"]


@pytest.fixture(scope="module")
def unbroken(ovseg, clips, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    ovseg(*job(clips, out, "--workers", 1))
    assert len(json.loads((out / "ytvis.json").read_bytes())["annotations"]) == 2
    return out


def documents(out):
    return [(out / name).read_bytes() for name in ("ytvis.json", "burst.json")]


def summary(out):
    with (out / "summary.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["clip"]: row for row in csv.DictReader(file)}


def wait_for(condition, process):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.01)


def as_in_a_terminal():
    os.setsid()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # which a background job would ignore


def has_checkpoint(out):
    return (out / CHECKPOINT).exists()


def has_stored_frames(out):
    saved = has_checkpoint(out) and (out / CHECKPOINT).read_bytes()
    return saved and decode_checkpoint(saved)[0].first_unfinished > 0


def test_one_bad_clip_does_not_stop_the_rest_and_workers_change_nothing(clips, unbroken, tmp_path):
    folder, out = shutil.copytree(clips, tmp_path / "in"), tmp_path / "out"
    (folder / "zero.mp4").touch()
    result = subprocess.run([*COMMAND, *job(folder, out, "--workers", 2)], capture_output=True)
    assert result.returncode == 1 and b"1 of 3 clips failed" in result.stderr
    assert b"2 workers" in result.stdout
    rows = summary(out)
    assert [rows["long"][key] for key in ("state", "frames", "tracks")] == ["labelled", "120", "1"]
    assert rows["zero"]["state"] == "failed" and "is empty" in rows["zero"]["error"]
    assert "'=short" in rows
    assert documents(out) == documents(unbroken)


def test_a_run_survives_ctrl_c_a_kill_and_a_failed_write(ovseg, clips, unbroken, tmp_path):
    command = [*COMMAND, *job(clips, tmp_path, "--checkpoint-every", 0.2, "--workers", 2)]
    for stop, moment in ((signal.SIGINT, has_checkpoint), (signal.SIGKILL, has_stored_frames)):
        with subprocess.Popen(
            command, stderr=subprocess.PIPE, preexec_fn=as_in_a_terminal
        ) as process:
            wait_for(lambda: moment(tmp_path), process)  # noqa: B023
            workers = psutil.Process(process.pid).children()
            (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
            assert b"Traceback" not in process.communicate()[1] and process.returncode
        psutil.wait_procs(workers, 5)
        assert all(not w.is_running() or w.status() == psutil.STATUS_ZOMBIE for w in workers)
        assert not (tmp_path / "tracks/long.sqlite").exists()

    import resource  # Windows has none, and collects this module

    def allow_little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    cramped = [*COMMAND, *job(clips, tmp_path, "--checkpoint-every", 0)]
    result = subprocess.run(cramped, capture_output=True, preexec_fn=allow_little_room)
    assert result.returncode == 1 and b"Traceback" not in result.stderr
    assert summary(tmp_path)["long"]["error"] == os.strerror(errno.EFBIG)
    with (
        closing(sqlite3.connect(tmp_path / "tracks/.unfinished/long/tracks.sqlite")) as store,
        store,
    ):
        store.execute("UPDATE frames SET seconds = -1 WHERE frame = 0")  # to see that it is kept
    ovseg(*job(clips, tmp_path))
    assert documents(tmp_path) == documents(unbroken)
    with closing(sqlite3.connect(tmp_path / "tracks/long.sqlite")) as store:
        assert store.execute("SELECT min(seconds) FROM frames").fetchone() == (-1,)
    assert not list(tmp_path.rglob(".ovseg-partial*")) and not has_checkpoint(tmp_path)


def fill_file_system(store):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def fill_database(store):
    store.database.execute("PRAGMA max_page_count = 1")  # SQLite then reports a full disk
    store.note(padding="x" * 100_000)


@pytest.mark.parametrize("fill_disk", [fill_file_system, fill_database])
def test_a_full_disk_stops_the_run_and_the_same_command_resumes(tmp_path, monkeypatch, fill_disk):
    videos = [stored.save_grey_video(tmp_path / f"{name}.mp4", 2) for name in "abc"]
    add_frame, out = TrackStore.add_frame, tmp_path / "out"

    def add_until_full(store, *values):
        if store.facts.name == "b":
            fill_disk(store)
        add_frame(store, *values)

    with monkeypatch.context() as patches, pytest.raises(OvsegError, match="same command"):
        patches.setattr(TrackStore, "add_frame", add_until_full)
        stored.run_job(videos, out)
    states = stored.get_states(stored.run_job(videos, out))
    assert states == {"a": "already labelled", "b": "labelled", "c": "labelled"}


def test_images_and_a_selection_keep_their_names_and_numbers(ovseg, tmp_path):
    (folder := tmp_path / "shots").mkdir()
    for frame in footage.cat_walk(range(150, 250, 8))[0]:
        cv2.imwrite(str(folder / f"f{frame.index + 1}.png"), frame.image[..., ::-1])
    choice = ["--frame-rate", 10, "--start", "0:00.3", "--end", 1, "--every", 2]
    ovseg(*job(folder, tmp_path / "a", *choice)[:-1])
    ytvis, burst = map(json.loads, documents(tmp_path / "a"))
    assert ytvis["videos"][0]["file_names"] == [f"shots/f{n}.png" for n in (5, 7, 9)]
    assert burst["sequences"][0]["all_image_paths"] == ["00004.jpg", "00006.jpg", "00008.jpg"]
    lefts = [box[0] for box in ytvis["annotations"][0]["bboxes"]]
    assert lefts == pytest.approx([150 + 8 * n - 113 for n in (4, 6, 8)], abs=4)
    ovseg(*job(folder / "f3.png", tmp_path / "b")[:-1])
    [track] = json.loads(documents(tmp_path / "b")[0])["annotations"]
    assert len(track["bboxes"]) == 1


def test_a_cluster_loses_a_worker_and_no_labels(clips, unbroken, tmp_path):
    dask, record, out = (
        Path(sys.executable).with_name("dask"),
        tmp_path / "at.json",
        tmp_path / "out",
    )
    shared = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    shared += ["--scheduler-file", record]
    started = [subprocess.Popen([dask, "scheduler", "--port", "0", *shared])]
    try:
        wait_for(lambda: record.exists() and record.read_text().endswith("}"), started[0])
        worker = [dask, "worker", "--nthreads", "1", "--no-nanny", "--local-directory", tmp_path]
        started += (workers := [subprocess.Popen([*worker, *shared]) for _ in range(2)])
        address = json.loads(record.read_bytes())["address"]
        options = "--cluster", address, "--checkpoint-every", 0.2
        started.append(run := subprocess.Popen([*COMMAND, *job(clips, out, *options)]))
        wait_for(lambda: has_checkpoint(out), run)
        [busy] = [
            process
            for process in workers
            if any(f.path.endswith("long.lock") for f in psutil.Process(process.pid).open_files())
        ]
        busy.kill()
        assert run.wait(240) == 0
    finally:
        for process in started:
            process.kill()
            process.wait()
    assert documents(out) == documents(unbroken)
