"""ovseg deletes only files that it wrote and that are unmodified, even when it is interrupted."""

import itertools
import os
import shutil
from pathlib import Path

import pytest
import stored
from stored import make_fake_segmenter, read_files, run_job, save_grey_video

from ovseg_cli.api import ExportOptions, OvsegError, Run
from ovseg_cli.formats import burst

pytestmark = pytest.mark.slow

CLIP = "a & b"


@pytest.fixture
def run(tmp_path):
    return Run(stored.make_folder(tmp_path))


def write_file(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_training_run_inside_an_export_stays(run, overwrite):
    run.export(["yolo"])
    weights = write_file(run.out.path / "yolo/runs/train/best.pt")
    run.export(["yolo"], ExportOptions(every=6), overwrite=overwrite)
    assert weights.read_text() == "mine"
    assert len(list(run.out.path.glob("yolo/*/*/*_0000?.*"))) == 4
    assert not (run.out.path / "tracks/replaced").exists()


def test_modified_files_are_moved_aside_and_named(run, caplog):
    run.export(["yolo"])
    directory = run.out.path / "yolo"
    [obsolete_label] = directory.glob(f"labels/*/{CLIP}_00003.txt")
    for path in (obsolete_label, directory / "data.yaml"):
        path.write_text(f"my {path.suffix}")
    before = read_files(directory)
    with pytest.raises(OvsegError, match="--overwrite"):
        run.export(["yolo"], ExportOptions(every=6))
    assert read_files(directory) == before
    run.export(["yolo"], ExportOptions(every=6), overwrite=True)
    kept = read_files(run.out.path / "tracks/replaced")
    assert sorted(kept.values()) == [b"my .txt", b"my .yaml"]
    assert all(name in caplog.text for name in kept) and not obsolete_label.exists()


def test_a_users_files_at_paths_that_an_export_needs_are_moved_aside(run):
    for name in ("csv", "ytvis.json/inner.txt", "cvat/empty.xml"):
        write_file(run.out.path / name, name)
    run.export(["csv", "ytvis", "cvat"], overwrite=True)
    kept = read_files(run.out.path / "tracks/replaced")
    assert sorted(kept.values()) == [b"csv", b"cvat/empty.xml", b"ytvis.json/inner.txt"]


def test_deleting_ovsegs_files_ends_an_export(run):
    run.export(["csv", "ytvis"])
    write_file(run.out.path / "csv/notes.txt")
    (run.out.path / "csv/tracks.csv").unlink()
    assert list(run.export()) == [run.out.path / "ytvis.json"]


def test_relabelling_keeps_every_file_of_the_users(tmp_path, caplog):
    video, directory = save_grey_video(tmp_path / "a.mp4"), tmp_path / "out"
    run_job([video], directory, overlays=True)
    Run(directory).export(["yolo"])
    weights = write_file(directory / "yolo/runs/train/best.pt")
    modified = [directory / name for name in ("summary.csv", "overlays/a.mp4", "burst.json")]
    for path in modified:
        path.write_bytes(path.read_bytes() + b"mine")
    expected = {path.read_bytes() for path in modified}
    run_job([video], directory, make_fake_segmenter("dog"), overwrite=True, overlays=True)
    assert set(read_files(directory / "tracks/replaced").values()) == expected
    assert all(str(path) in caplog.text for path in modified)
    assert weights.read_text() == "mine" and "dog" in (directory / "yolo/data.yaml").read_text()
    run_job([video], directory, overwrite=True, overlays=True)
    assert len(read_files(directory / "tracks/replaced")) == len(modified)


def test_redrawing_keeps_a_modified_overlay(run):
    run.export(overlays=True)
    run.out.overlay(CLIP).write_text("mine")
    run.export(options=ExportOptions(every=2), overlays=True)
    assert list(read_files(run.out.path / "tracks/replaced").values()) == [b"mine"]


class Killed(BaseException):
    """Once raised, no further file operation succeeds, as after SIGKILL."""


def interrupt_at_operation(monkeypatch, operation_index, error_type):
    counter = itertools.count()

    def wrap(function):
        def operation(*arguments, **keywords):
            index = next(counter)
            if index == operation_index or (index > operation_index and error_type is Killed):
                raise error_type
            return function(*arguments, **keywords)

        return operation

    for name in ("rename", "replace", "unlink", "rmdir"):
        monkeypatch.setattr(os, name, wrap(getattr(os, name)))


@pytest.mark.parametrize("error_type", [KeyboardInterrupt, Killed])
def test_an_interruption_at_any_step_loses_no_export(run, tmp_path, error_type):
    run.export(["yolo-detect"], ExportOptions(every=3))
    write_file(run.out.path / "yolo-detect/notes.txt")
    (run.out.path / "tracks/empty.sqlite").unlink()
    with run.editing(CLIP) as editor:
        editor.drop(1)
    finished = Run(shutil.copytree(run.out.path, tmp_path / "finished"))
    finished.export(overwrite=True)
    old, new = (read_files(each.out.path / "yolo-detect") for each in (run, finished))
    for operation_index in itertools.count():
        copy = Run(shutil.copytree(run.out.path, tmp_path / str(operation_index)))
        try:
            with pytest.MonkeyPatch.context() as monkeypatch:
                interrupt_at_operation(monkeypatch, operation_index, error_type)
                copy.export(overwrite=True)
            break
        except error_type:
            pass
        if error_type is KeyboardInterrupt:
            assert read_files(copy.out.path / "yolo-detect") in (old, new)
        copy.export()
        assert read_files(copy.out.path / "yolo-detect") == new
        assert not list(copy.out.path.rglob(".ovseg-*"))
        assert not (copy.out.path / "tracks/replaced").exists()
    assert old != new and operation_index > len(new)


def test_an_edit_during_an_export_reaches_all_formats_or_none(run, monkeypatch):
    write_burst = burst.write

    def edit_and_write(dataset, path):
        with run.editing(CLIP) as editor:
            editor.relabel(1, "hoop")
        write_burst(dataset, path)

    def find_label(path):
        return "hoop" in Path(run.out.path, path).read_text(encoding="utf-8")

    paths = "ytvis.json", "burst.json", "csv/tracks.csv"
    with monkeypatch.context() as patches:
        patches.setattr(burst, "write", edit_and_write)
        run.export(["ytvis", "burst", "csv"])
    assert not any(map(find_label, paths))
    run.export()
    assert all(map(find_label, paths))
