"""Choosing CUDA, with a mock driver and CPU sessions that claim to run on it."""

import pickle
import subprocess
import sys
from types import SimpleNamespace

import onnxruntime
import pytest
from onnxruntime import InferenceSession

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.models import device
from ovseg_cli.models.device import CPU, CUDA, Device, choose_device

WORKER_SCRIPT = """
import pickle, sys, onnxruntime
from ovseg_cli.models.device import CUDA

class Session:
    def __init__(self, *arguments, **options): print("session", file=sys.stderr)
    def get_providers(self): return [CUDA]

onnxruntime.preload_dlls = lambda: print("preload", file=sys.stderr)
onnxruntime.InferenceSession = Session
worker_device = pickle.load(sys.stdin.buffer)
worker_device.open(b"first"), worker_device.open(b"second")
"""


@pytest.fixture
def gpu(monkeypatch):
    """Two working GPUs, until a test sets `open_error`, `run_error` or `scale`."""
    state = SimpleNamespace(open_error=None, run_error=None, scale=1)

    class MockSession:
        def __init__(self, model, options, providers, enable_fallback=True):
            if state.open_error and not enable_fallback:
                raise RuntimeError(state.open_error)
            self._session = InferenceSession(model, options, providers=[CPU])

        def get_providers(self):
            return [CPU] if state.open_error else [CUDA, CPU]

        def run(self, names, feed):
            if state.run_error:
                raise RuntimeError(state.run_error)
            return [state.scale * output for output in self._session.run(names, feed)]

    driver = SimpleNamespace(
        cuInit=lambda flags: 0, cuDeviceGetCount=lambda count: setattr(count._obj, "value", 2)
    )
    monkeypatch.setattr(device, "_driver", lambda: driver)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA, CPU])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    monkeypatch.setattr(onnxruntime, "InferenceSession", MockSession)
    return state


def test_auto_selects_cuda_if_a_model_runs(gpu, caplog):
    selected = choose_device("auto")
    assert selected.cuda and selected.gpus == 2 and not caplog.text


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"run_error": "no kernel image\nis available"}, "no kernel image is available"),
        ({"open_error": "driver version is insufficient"}, "driver version is insufficient"),
        ({"scale": 0}, "wrong values"),
    ],
)
def test_auto_falls_back_to_the_cpu_and_reports_the_reason(gpu, caplog, fault, reason):
    vars(gpu).update(fault)
    selected = choose_device("auto")
    assert not selected.cuda
    assert reason in caplog.text and reason in selected.describe()
    with pytest.raises(OvsegError, match=f"cannot use CUDA: .*{reason}"):
        choose_device("cuda")


def test_auto_does_not_warn_without_a_driver(gpu, caplog, monkeypatch):
    monkeypatch.setattr(device, "_driver", lambda: device.ctypes.CDLL("no-such-driver"))
    assert "no NVIDIA driver" in choose_device("auto").describe() and not caplog.text


def test_a_new_process_loads_nvidia_libraries_once_before_its_first_session():
    worker_device = pickle.dumps(Device(cuda=True, threads=2, gpus=2).shared(1, 2))
    command = [sys.executable, "-c", WORKER_SCRIPT]
    result = subprocess.run(command, input=worker_device, capture_output=True)
    assert result.stderr.decode().split() == ["preload", "session", "session"]
