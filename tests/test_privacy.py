"""System calls are traced, so connections by native code and by workers are seen too."""

import os
import re
import shutil
import subprocess
import sys

import pytest

ISOLATE = ["unshare", "--map-root-user", "--net"]  # if a test fails, still nothing is sent
TRACE = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,sendto,sendmsg,sendmmsg"]
INTERNET_ADDRESS = re.compile(r'sin6?_port=htons\((\d+)\).*?"([\da-f.:]+)"')
API_SCRIPT = """
import sys
from ovseg_cli.api import Segmenter
frames = Segmenter("cat", "fast", models=sys.argv[2], device="cpu").segment(sys.argv[1])
assert len(list(frames)) == 10
"""
REVIEW_SCRIPT = """
import subprocess, sys
command = [sys.executable, "-m", "ovseg_cli", "review", sys.argv[1], "--no-browser"]
with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
    line = server.stdout.readline()
    server.terminate()
assert "127.0.0.1" in line
"""


@pytest.fixture
def trace_python(models, tmp_path):
    """Run Python in an empty home directory, and return the addresses that it tried to reach."""
    if not shutil.which("unshare") or subprocess.run([*ISOLATE, *TRACE, "true"]).returncode:
        pytest.skip("needs strace and a network namespace")
    (home := tmp_path / "home").mkdir()
    # Nothing else is inherited: CI's variables and our own would disable the telemetry.
    environment = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    environment |= {"HOME": str(home), "OVSEG_MODELS": str(models.path)}

    def trace(*arguments):
        log_path = tmp_path / "strace.log"
        command = [*ISOLATE, *TRACE, "-o", log_path, sys.executable, *arguments]
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
        assert result.returncode == 0, result.stderr
        assert not list(home.rglob(".onnxruntime")), "ONNX Runtime stored its device id"
        return {f"{host}:{port}" for port, host in INTERNET_ADDRESS.findall(log_path.read_text())}

    return trace


def test_trace_detects_a_connection_by_native_code(trace_python):
    script = "import av\ntry: av.open('tcp://127.0.0.1:4321')\nexcept OSError: pass"
    assert trace_python("-c", script) == {"127.0.0.1:4321"}


def test_commands_and_workers_open_no_connection(trace_python, cat_clip, tmp_path):
    second_clip = shutil.copy(cat_clip, tmp_path / "second.mp4")
    prompts = ["--classes", "cat", "--preset", "fast"]
    for arguments in (
        ["models", "--prepare"],
        ["segment", cat_clip, second_clip, *prompts, "--workers", "2", "--out", "out"],
        ["tracks", "add", "out", "cat", "--frame", "0", "--box", "400,9,90,90", "--clip", "second"],
        ["export", "out", "--format", "coco"],
        ["eval", "out/ytvis.json", "out/ytvis.json"],
        ["preview", cat_clip, *prompts, "--frames", "1"],
        ["bench", cat_clip, *prompts],
    ):
        assert trace_python("-m", "ovseg_cli", *arguments) == set(), arguments
    assert trace_python("-c", REVIEW_SCRIPT, "out") == set()


def test_api_opens_no_connection(trace_python, models, cat_clip):
    assert trace_python("-c", API_SCRIPT, cat_clip, models.path) == set()
