"""Settings that ONNX Runtime and the hub client read from the environment when imported."""

import os
import sys

HUB_TIMEOUT_VARIABLES = ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT")
MAX_HUB_TIMEOUT_SECONDS = 86_400  # the client's `poll` call overflows above 2**31 milliseconds


def disable_telemetry() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    _override_hub_constant("HF_HUB_DISABLE_TELEMETRY", True)
    if onnxruntime := sys.modules.get("onnxruntime"):
        # Imported before ovseg, so it has read the environment already.
        onnxruntime.disable_telemetry_events()


def limit_hub_timeouts() -> None:
    """The variables take precedence over the hub client's `etag_timeout` parameter."""
    for name in HUB_TIMEOUT_VARIABLES:
        try:
            seconds = int(os.environ[name])
        except KeyError, ValueError:
            continue
        if seconds > MAX_HUB_TIMEOUT_SECONDS:
            os.environ[name] = str(MAX_HUB_TIMEOUT_SECONDS)
            _override_hub_constant(name, MAX_HUB_TIMEOUT_SECONDS)


def _override_hub_constant(name: str, value: int) -> None:
    """For a program that imported the hub client before ovseg."""
    if constants := sys.modules.get("huggingface_hub.constants"):
        setattr(constants, name, value)
