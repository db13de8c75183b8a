"""Results that only the next model reads, left on the GPU that made them."""

from typing import Any

from onnxruntime import InferenceSession, OrtValue

from ovseg_cli.models.device import CUDA


def is_on_gpu(session: InferenceSession) -> bool:
    return CUDA in session.get_providers()


def run_resident(session: InferenceSession, feed: dict[str, Any]) -> list[Any]:
    """Arrays on the CPU, and `OrtValue`s on a GPU. A session takes either as its input."""
    if gpu := session.get_provider_options().get(CUDA):
        return run_bound(session, feed, "cuda", int(gpu["device_id"]))
    return session.run(None, feed)


def run_bound(session: InferenceSession, feed: dict[str, Any], kind: str, number: int) -> list[Any]:
    binding = session.io_binding()
    for name, array in feed.items():
        binding.bind_cpu_input(name, array)
    for output in session.get_outputs():
        binding.bind_output(output.name, kind, number)
    session.run_with_iobinding(binding)
    binding.synchronize_outputs()
    return binding.get_outputs()


def shape_of(tensor: Any) -> tuple[int, ...]:
    return tuple(tensor.shape()) if isinstance(tensor, OrtValue) else tensor.shape
