"""A damaged store is named and kept, and blocks no other clip."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from stored import (
    get_states,
    read_files,
    read_video_names,
    run_failing_command,
    run_job,
    save_grey_video,
)

from ovseg_cli.api import OvsegError, Run

pytestmark = pytest.mark.slow

PAGE_BYTES = 4096


def overwrite_bytes(offset):
    def damage(path):
        with path.open("rb+") as file:
            file.seek(offset)
            file.write(b"\xff" * 16)

    return damage


def execute_sql(statement):
    def damage(path):
        with closing(sqlite3.connect(path)) as database, database:
            database.execute(statement)

    return damage


DAMAGE = {
    "header": overwrite_bytes(0),
    "frames page": overwrite_bytes(3 * PAGE_BYTES),
    "masks page": overwrite_bytes(5 * PAGE_BYTES),
    "index page": overwrite_bytes(7 * PAGE_BYTES),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[: 4 * PAGE_BYTES]),
    "empty": lambda path: path.write_bytes(b""),
    "mask blob": execute_sql("UPDATE masks SET runs = x'0102' WHERE frame = 1"),
    "mask box": execute_sql("UPDATE masks SET x = 9000 WHERE frame = 1"),
    "missing track": execute_sql("DELETE FROM tracks"),
    "metadata": execute_sql("UPDATE clip SET value = '{' WHERE key = 'fingerprint'"),
}


@pytest.fixture
def videos(tmp_path):
    return [save_grey_video(tmp_path / f"{name}.mp4", 2) for name in ("bad", "good", "new")]


@pytest.fixture
def output_directory(videos, tmp_path):
    run_job(videos[:2], tmp_path / "out")
    return tmp_path / "out"


@pytest.fixture(params=["header", "masks page", "mask blob"])
def damaged_store(request, output_directory):
    DAMAGE[request.param](path := output_directory / "tracks/bad.sqlite")
    return path


@pytest.mark.parametrize(
    ("damaged_store", "has_index"),
    [*((kind, True) for kind in DAMAGE), ("header", False), ("mask blob", False)],
    indirect=["damaged_store"],
)
def test_segment_goes_on(videos, output_directory, damaged_store, has_index):
    contents = damaged_store.read_bytes()
    if not has_index:
        (output_directory / "tracks/index.json").unlink()
    report = run_job(videos, output_directory, overlays=True)
    assert get_states(report) == {"bad": "failed", "good": "already labelled", "new": "labelled"}
    assert f"{damaged_store} is damaged" in (output_directory / "summary.csv").read_text()
    assert read_video_names(output_directory) == ["good", "new"]
    assert damaged_store.read_bytes() == contents


def test_overwrite_relabels_the_clip_and_keeps_its_store(videos, output_directory, damaged_store):
    contents = damaged_store.read_bytes()
    assert get_states(run_job(videos[:1], output_directory, overwrite=True))["bad"] == "labelled"
    assert (output_directory / "tracks/replaced/bad.1.sqlite").read_bytes() == contents
    assert read_video_names(output_directory) == ["bad", "good"]


def test_export_goes_on_and_keeps_the_last_whole_version(
    output_directory, damaged_store, monkeypatch
):
    whole = {(output_directory / name).read_bytes() for name in ("ytvis.json", "burst.json")}
    for _ in range(2):
        line = run_failing_command(monkeypatch, "export", output_directory, "--format", "davis")
        assert f"{damaged_store} is damaged" in line
    assert read_video_names(output_directory) == ["good"]
    assert (output_directory / "davis/Annotations/480p/good/00001.png").exists()
    assert set(read_files(output_directory / "tracks/replaced").values()) == whole


def test_list_and_review_go_on(output_directory, damaged_store, monkeypatch, capsys):
    assert str(damaged_store) in run_failing_command(
        monkeypatch, "tracks", "list", output_directory
    )
    assert "good" in capsys.readouterr().out
    served = []
    monkeypatch.setattr(
        "ovseg_cli.review.server.serve", lambda run, *_: served.extend(run.clip_names)
    )
    line = run_failing_command(monkeypatch, "review", output_directory, "--device", "cpu")
    assert str(damaged_store) in line and served == ["good"]


@pytest.mark.parametrize("kind", ["header", "masks page"])
def test_a_damaged_checkpoint_restarts_its_clip(videos, output_directory, kind):
    (work_directory := output_directory / "tracks/.unfinished/bad").mkdir()
    (work_directory / "state.npz").touch()
    DAMAGE[kind]((output_directory / "tracks/bad.sqlite").rename(work_directory / "tracks.sqlite"))
    assert get_states(run_job(videos[:1], output_directory))["bad"] == "labelled"


def test_reading_a_damaged_mask_names_the_store(output_directory):
    DAMAGE["mask blob"](output_directory / "tracks/bad.sqlite")
    with pytest.raises(OvsegError, match=r"bad\.sqlite is damaged"):
        list(Run(output_directory).frames("bad"))


def test_a_restored_store_returns_with_its_id(output_directory, tmp_path):
    backup = shutil.copy(path := output_directory / "tracks/bad.sqlite", tmp_path)
    expected = (output_directory / "ytvis.json").read_bytes()
    DAMAGE["header"](path)
    with pytest.raises(OvsegError, match="damaged"):
        Run(output_directory).export(overwrite=True)
    shutil.copy(backup, path)
    Run(output_directory).export()
    assert (output_directory / "ytvis.json").read_bytes() == expected


def test_a_locked_store_is_neither_damaged_nor_omitted(videos, output_directory, monkeypatch):
    monkeypatch.setattr("ovseg_cli.store.track_store.LOCK_TIMEOUT_SECONDS", 0.01)
    with closing(sqlite3.connect(output_directory / "tracks/bad.sqlite")) as database:
        database.execute("BEGIN EXCLUSIVE")
        with pytest.raises(OvsegError, match=r"bad\.sqlite is locked"):
            run_job(videos, output_directory, overwrite=True)
        with pytest.raises(OvsegError, match=r"bad\.sqlite is locked"):
            Run(output_directory).export(["csv"])
    assert read_video_names(output_directory) == ["bad", "good"]
    assert not (output_directory / "tracks/replaced").exists()
