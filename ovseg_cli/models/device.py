"""Choosing where the models run, and opening ONNX Runtime sessions there."""

import ctypes
import logging
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
from functools import cache
from io import StringIO
from pathlib import Path

import onnxruntime

from ovseg_cli.core.cores import usable_cores
from ovseg_cli.core.errors import OvsegError

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
CUDA_ERROR_NO_DEVICE = 100
LOGGER = logging.getLogger("ovseg")


@dataclass(frozen=True)
class Device:
    cuda: bool
    threads: int
    gpus: int = 0
    gpu: int = 0  # the one to use
    cuda_error: str | None = field(default=None, compare=False)  # why `auto` chose the CPU

    def shared(self, worker: int, workers: int) -> Device:
        """One worker's part of it."""
        return replace(self, threads=max(1, self.threads // workers), gpu=worker % (self.gpus or 1))

    def __str__(self) -> str:
        return "CUDA" if self.cuda else f"CPU, {self.threads} thread{'s' * (self.threads > 1)}"

    def describe(self) -> str:
        return f"{self} (no CUDA: {self.cuda_error})" if self.cuda_error else str(self)

    def open(self, model: Path | bytes) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads
        options.log_severity_level = 4  # failures arrive as exceptions
        # Each session has its own threads, which would otherwise spin while the next one works.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # Sessions take turns, so one pool of working memory serves them all.
        _share_working_memory()
        options.add_session_config_entry("session.use_env_allocators", "1")
        options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
        options.enable_mem_pattern = False  # it would plan a new block for each shape of input
        # Timed choices of convolution algorithm would let the same input give different output.
        cuda = [(CUDA, {"cudnn_conv_algo_search": "HEURISTIC", "device_id": self.gpu})] * self.cuda
        library_errors = _load_nvidia_libraries() if self.cuda else []
        # The fallback would print CUDA's error on standard output and continue on the CPU.
        session = onnxruntime.InferenceSession(
            model, options, providers=[*cuda, CPU], enable_fallback=False
        )
        if self.cuda and CUDA not in session.get_providers():
            if library_errors:
                raise OvsegError(
                    f"{library_errors[0]}; NVIDIA's libraries come with the `cuda` extra"
                )
            raise OvsegError("ONNX Runtime's CUDA provider did not load")
        return session


@cache
def _share_working_memory() -> None:
    arena, kind = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, onnxruntime.OrtMemType.DEFAULT
    place = onnxruntime.OrtMemoryInfo("Cpu", arena, 0, kind)
    onnxruntime.create_and_register_allocator(place, onnxruntime.OrtArenaCfg({}))


@cache
def _load_nvidia_libraries() -> list[str]:
    """Return the load errors. Every process needs this call, spawned workers included."""
    onnxruntime.set_default_logger_severity(4)
    with redirect_stdout(StringIO()) as output:
        onnxruntime.preload_dlls()
    return [line for line in output.getvalue().splitlines() if line.startswith("Failed")]


class _NoGpuError(OvsegError):
    """The machine offers no NVIDIA GPU, so using the CPU deserves no warning."""


def choose_device(name: str = "auto", warn: Callable[[str], None] = LOGGER.warning) -> Device:
    """`name` is auto, cpu or cuda. `warn` is called if auto finds a GPU that does not work."""
    if name == "cpu":
        return Device(cuda=False, threads=usable_cores())
    try:
        gpu_count = _count_gpus()
        _run_cuda_probe()
    except OvsegError as error:
        if name == "cuda":
            raise OvsegError(f"cannot use CUDA: {error}") from error
        if not isinstance(error, _NoGpuError):
            warn(f"cannot use CUDA, so the CPU is used: {error}")
        return Device(cuda=False, threads=usable_cores(), cuda_error=str(error))
    return Device(cuda=True, threads=usable_cores(), gpus=gpu_count)


def _count_gpus() -> int:
    if CUDA not in onnxruntime.get_available_providers():
        raise _NoGpuError("ONNX Runtime has no CUDA build for this platform")
    try:
        driver = _driver()
    except OSError as error:
        raise _NoGpuError("no NVIDIA driver is installed") from error
    if status := driver.cuInit(0):
        error_type = _NoGpuError if status == CUDA_ERROR_NO_DEVICE else OvsegError
        raise error_type(f"the NVIDIA driver finds no usable GPU (CUDA error {status})")
    gpu_count = ctypes.c_int()
    driver.cuDeviceGetCount(ctypes.byref(gpu_count))
    return gpu_count.value


def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def _run_cuda_probe() -> None:
    """A session opens even where the GPU's kernels or cuDNN are missing; only a run fails."""
    from ovseg_cli.models.cuda_probe import EXPECTED_PROBE_VALUE, PROBE_INPUT, build_probe_model

    try:
        [output] = Device(cuda=True, threads=1).open(build_probe_model()).run(None, PROBE_INPUT)
    except OvsegError:
        raise
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise OvsegError(f"a test model failed: {' '.join(str(error).split())}") from error
    if not (abs(output - EXPECTED_PROBE_VALUE) < 0.01 * EXPECTED_PROBE_VALUE).all():
        raise OvsegError("a test model gave wrong values")
