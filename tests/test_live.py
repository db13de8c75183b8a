import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, nullcontext
from itertools import cycle, islice

import footage
import numpy as np
import pytest
import stream_servers as servers
from live import encode_packets, serve_stream
from processes import command
from pycocotools import mask as coco
from stored import index_masks

from ovseg_cli.api import Run
from ovseg_cli.commands import live
from ovseg_cli.pipeline.job import Job
from ovseg_cli.pipeline.plan import Plan
from ovseg_cli.store.listing import Classes
from ovseg_cli.store.output_directory import OutputDirectory
from ovseg_cli.video.pyav_reader import PyAVReader
from ovseg_cli.video.source import Source

needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


@contextmanager
def serve_stalling_stream(frame_count=24):
    data = b"".join(encode_packets(servers.make_grey_images(frame_count)))
    with servers.serve_connections(servers.send_and_stall(data)) as host:
        yield f"tcp://{host}"


@contextmanager
def start_segment(address, output_directory, **streams):
    job = command("segment", address, "--classes", "cat", "--out", output_directory)
    with subprocess.Popen(job, **{"stdout": subprocess.PIPE} | streams) as process:
        try:
            yield process
        finally:
            process.kill()


def count_recorded_frames(output_directory):
    """The recording and the store must agree."""
    [recording] = (output_directory / "recordings").glob("*.mp4")
    frame_count = len(list(PyAVReader(recording)))
    assert len(list(Run(output_directory).frames(recording.stem))) == frame_count
    return frame_count


def read_ytvis(output_directory):
    return json.loads((output_directory / "ytvis.json").read_bytes())


def read_files(directory):
    paths = (path for path in directory.rglob("[!.]*") if path.is_file())
    return {path.relative_to(directory): path.read_bytes() for path in paths}


def compute_iou(line, expected_masks):
    [cat] = line["objects"]
    assert (cat["track"], cat["class"]) == (1, "cat")
    expected = expected_masks[line["source_frame"] % len(expected_masks)]
    return footage.iou(coco.decode(cat["mask"]) > 0, expected)


@needs_posix
def test_late_keyframes_land_on_the_present_frame_and_ctrl_c_keeps_all(models, tmp_path):
    # Both the cat and the background repeat after 256 frames, so the stream can loop.
    frames, masks = footage.cat_walk(
        [round(256 + 110 * np.sin(n * np.pi / 64)) for n in range(256)]
    )
    packets = islice(cycle(encode_packets(frame.image for frame in frames)), 24 * 300)
    with serve_stream(packets) as (address, _), start_segment(address, tmp_path) as process:
        lines, labelled_count = [], 0
        for line in map(json.loads, process.stdout):
            lines.append(line)
            if line["objects"] and (labelled_count := labelled_count + 1) == 24:
                process.send_signal(signal.SIGINT)
        assert process.wait() == 0
    assert not lines[0]["objects"] and labelled_count >= 24
    assert lines[-1]["source_frame"] < 24 * 300 - 1
    assert min(compute_iou(line, masks) for line in lines if line["objects"]) > 0.8
    [track] = read_ytvis(tmp_path)["annotations"]
    assert track["bboxes"] == [
        line["objects"][0]["box"] if line["objects"] else None for line in lines
    ]
    [overlay] = (tmp_path / "overlays").glob("*.mp4")
    assert count_recorded_frames(tmp_path) == len(list(PyAVReader(overlay))) == len(lines)


def test_a_piped_clip_is_labelled_and_joins_file_clips(labelled, cat_clip, tmp_path):
    shutil.copytree(labelled, output_directory := tmp_path / "out")
    before = read_ytvis(output_directory)
    job = command("segment", "-", "--classes", "cat,bicycle", "--out", output_directory)
    result = subprocess.run(job, input=cat_clip.read_bytes(), capture_output=True)
    assert result.returncode == 0, result.stderr
    lines = list(map(json.loads, result.stdout.splitlines()))
    assert [line["source_frame"] for line in lines] == list(range(10))
    masks = footage.cat_walk(range(150, 230, 8))[1]
    assert min(compute_iou(line, masks) for line in lines) > 0.8
    assert count_recorded_frames(output_directory) == 10
    assert (index_masks(Run(output_directory), "walk") == index_masks(Run(labelled), "walk")).all()
    after = read_ytvis(output_directory)
    assert after["categories"] == before["categories"] and len(after["videos"]) == 2
    assert after["annotations"][:-1] == before["annotations"]


def test_overwrite_evicts_nothing_for_a_live_source(ovseg, labelled, tmp_path):
    shutil.copytree(labelled, output_directory := tmp_path / "out")
    before = read_files(output_directory)
    with servers.serve_connections(servers.send_and_close(b"")) as host:
        arguments = "--classes", "dog", "--out", output_directory, "--overwrite"
        ovseg("segment", f"tcp://{host}", *arguments, fails="cannot open")
    assert read_files(output_directory) == before


def test_export_finishes_a_killed_run(ovseg, tmp_path):
    with serve_stalling_stream() as address, start_segment(address, tmp_path) as process:
        line_count = 0
        for line in map(json.loads, process.stdout):
            line_count += 1
            if line["source_frame"] == 22:  # the parser holds the last frame until the timeout
                process.kill()
    ovseg("export", tmp_path)
    [video] = read_ytvis(tmp_path)["videos"]
    assert video["length"] == count_recorded_frames(tmp_path) >= line_count > 0


@needs_posix
def test_a_run_that_loses_its_terminal_finishes_its_clip(models, tmp_path):
    controller, terminal = os.openpty()
    with (
        serve_stalling_stream() as address,
        start_segment(address, tmp_path, stdout=terminal, stderr=terminal) as process,
    ):
        os.close(terminal)
        with os.fdopen(controller, "rb") as screen:
            assert any(b"source_frame" in line for line in screen)
        process.send_signal(signal.SIGHUP)
        assert process.wait() == 0
    assert read_ytvis(tmp_path)["videos"][0]["length"] == count_recorded_frames(tmp_path)


@pytest.mark.parametrize(
    ("error", "is_raised"),
    [(OSError(errno.EINVAL, "closed on Windows"), False), (MemoryError(), True)],
)
def test_an_exception_keeps_the_recording(new_segmenter, tmp_path, monkeypatch, error, is_raised):
    def print_or_fail(*_, file=None, **__):
        if file is None:
            raise error

    monkeypatch.setattr(live, "print", print_or_fail, raising=False)
    monkeypatch.setattr(live, "_discard_output", lambda fds: None)
    monkeypatch.setattr("ovseg_cli.commands.terminal.results._file", sys.stdout)
    monkeypatch.delattr(signal, "SIGHUP", raising=False)  # whose handler would stay
    plan = Plan([Source(live.recording_in(tmp_path))], Classes.numbered(["cat"]))
    job, segmenter = Job(plan, OutputDirectory(tmp_path), []), new_segmenter(["cat"], causal=True)
    expectation = pytest.raises(type(error)) if is_raised else nullcontext()
    with serve_stalling_stream() as address, expectation:
        live.run_live_session(address, job, segmenter)
    assert count_recorded_frames(tmp_path) >= 1
