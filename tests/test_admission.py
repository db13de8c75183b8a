"""Which clips may share an output directory, and under which names."""

import pytest
from stored import get_states, make_fake_segmenter, read_video_names, run_job, save_grey_video
from test_recovery import write_crashed_recording

from ovseg_cli.api import ExportOptions, OvsegError, Run
from ovseg_cli.pipeline import segmenter as segmenter_module
from ovseg_cli.store.format_names import FORMATS
from ovseg_cli.store.track_store import TrackStore


@pytest.fixture
def videos(tmp_path):
    return [save_grey_video(tmp_path / f"{name}.mp4", 2) for name in "abc"]


@pytest.fixture(params=["version", "aggregator", "precision"])
def make_upgraded_segmenter(request, tmp_path, monkeypatch):
    def make():
        segmenter = make_fake_segmenter()
        if request.param == "version":
            monkeypatch.setattr(segmenter_module, "version", lambda _: "99.0")
        elif request.param == "aggregator":
            (path := tmp_path / "retrained.onnx").write_text("retrained")
            monkeypatch.setattr(segmenter_module, "BUNDLED_AGGREGATOR", path)
        else:
            monkeypatch.setattr(type(segmenter.models), "precision", lambda *_: "fp16")
        return segmenter

    return make


def test_an_upgrade_outdates_no_clip(videos, tmp_path, make_upgraded_segmenter):
    run_job(videos[:2], tmp_path / "out")
    report = run_job(videos[1:], tmp_path / "out", make_upgraded_segmenter())
    assert list(get_states(report).values()) == ["already labelled"] * 2 + ["labelled"]


def test_overwrite_relabels_only_named_clips_with_other_models(
    videos, tmp_path, make_upgraded_segmenter, request
):
    run_job(videos, directory := tmp_path / "out")
    with Run(directory).editing("b") as editor:
        editor.relabel(1, "dog")
    segmenter = make_upgraded_segmenter()
    report = run_job(videos[:2], directory, segmenter, overwrite=True)
    has_other_models = request.node.callspec.id != "version"
    relabelled = [name for name, state in get_states(report).items() if state == "labelled"]
    assert relabelled == ["a", "b"] * has_other_models
    with Run(directory).store("a") as store:
        assert store.facts.fingerprint["models"] == segmenter.fingerprint["models"]
        assert store.facts.fingerprint["aggregator"] == segmenter.fingerprint["aggregator"]
    assert read_video_names(directory) == ["a", "b", "c"]
    assert [track.label for track in Run(directory).tracks("b")] == ["dog"]


@pytest.mark.parametrize("make_upgraded_segmenter", ["precision"], indirect=True)
def test_a_failed_relabelling_keeps_the_clip(videos, tmp_path, make_upgraded_segmenter):
    run_job(videos[:1], tmp_path / "out")
    segmenter = make_upgraded_segmenter()
    segmenter.new_engine = lambda: 1 / 0
    assert get_states(run_job(videos[:1], tmp_path / "out", segmenter, overwrite=True)) == {
        "a": "failed"
    }
    assert read_video_names(tmp_path / "out") == ["a"]


def test_a_custom_aggregator_is_a_difference(videos, tmp_path):
    (path := tmp_path / "mine.onnx").write_text("mine")
    segmenters = make_fake_segmenter(), make_fake_segmenter(aggregator=path)
    for index, (first, second) in enumerate([segmenters, segmenters[::-1]]):
        run_job(videos[:1], tmp_path / str(index), first)
        with pytest.raises(OvsegError, match="changed: --aggregator"):
            run_job(videos[:1], tmp_path / str(index), second)


def test_causal_and_other_clips_share_a_directory(videos, tmp_path):
    offline, live = make_fake_segmenter(interpolation="nearest"), make_fake_segmenter(causal=True)
    for video, segmenter in zip(videos, [offline, live, offline], strict=True):
        run_job([video], tmp_path / "out", segmenter)
    assert read_video_names(tmp_path / "out") == ["a", "b", "c"]
    with pytest.raises(OvsegError, match=r"changed: .*--causal"):
        run_job(videos[:1], tmp_path / "out", live)


def test_clip_names_collide_with_no_file_of_ours(tmp_path):
    stems = ["q", "q.lock", "q.txt", "q.txt_", "tracks.csv", "index.json", "images", "replaced"]
    stems += [".unfinished", ".take1"]
    videos = [save_grey_video(tmp_path / f"{stem}.mp4", 1) for stem in stems]
    report = run_job(videos, directory := tmp_path / "out")
    names = [stem.lstrip(".") for stem in stems]
    assert get_states(report) == dict.fromkeys(names, "labelled")
    assert read_video_names(directory) == names and len(Run(directory).tracks(".take1.mp4")) == 1
    Run(directory).export(FORMATS, ExportOptions(frames=True))
    sequences = sorted(path.parent.name for path in directory.glob("mots/*/img1"))
    assert len(sequences) == len(stems) and (directory / "mots/tracks.csv").is_file()
    assert all((directory / f"mots/{name}.txt").is_file() for name in sequences)


def test_export_finishes_the_only_clip_if_it_is_an_interrupted_live_one(tmp_path):
    directory = write_crashed_recording(tmp_path, 3).out.path
    run = Run(directory)
    with pytest.raises(OvsegError, match="`ovseg export` finishes it"):
        run.tracks()
    assert [path.name for path in run.export()] == ["ytvis.json", "burst.json"]
    assert read_video_names(directory) == ["live"] and len(run.tracks()) == 3


def test_segment_finishes_an_interrupted_live_clip(videos, tmp_path):
    paths, segmenter = write_crashed_recording(tmp_path, 3), make_fake_segmenter("cat")
    with TrackStore(paths.store) as store, store.database:
        store.note(fingerprint=make_fake_segmenter("cat", causal=True).fingerprint)
    run_job(videos[:1], paths.out.path, segmenter)
    assert read_video_names(paths.out.path) == ["live", "a"]


def test_a_threshold_is_a_clips_own_and_outdates_no_other(tmp_path):
    videos, out = [save_grey_video(tmp_path / f"{name}.mp4", 2) for name in "ab"], tmp_path / "out"
    assert [row.tracks for row in run_job(videos, out).rows] == [1, 1]
    report = run_job(videos[:1], out, make_fake_segmenter(threshold=0.999))
    assert [(row.state, row.tracks) for row in report.rows] == [
        ("already labelled", n) for n in (0, 1)
    ]
    assert [row.tracks for row in run_job(videos, out).rows] == [1, 1]
