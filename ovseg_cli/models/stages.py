"""Extracting from the fast network's one file the stages that run by themselves."""

import re
from pathlib import Path

import onnx
from onnx.utils import Extractor

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.models.aggregator import FORMAT_KEY, FORMAT_VERSION, FORMAT_VERSIONS

# In version 1, `decode` is a part of `advance`.
OUTPUT_PATTERNS = {"advance": "advance/(?!new_pixel_map)", "decode": r"\w+/new_pixel_map"}


def extract_stage(path: Path, stage: str) -> bytes:
    content = path.read_bytes()
    try:
        model = onnx.load_from_string(content)
    except Exception as error:  # protobuf's, which differs between its builds
        raise OvsegError(f"{path} is not an ONNX file") from error
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    if metadata.get(FORMAT_KEY) not in FORMAT_VERSIONS:
        raise OvsegError(f"{path} is not an ovseg aggregator of format 1 to {FORMAT_VERSION}")
    pattern = OUTPUT_PATTERNS.get(stage, f"{stage}/")
    outputs = [value.name for value in model.graph.output if re.match(pattern, value.name)]
    part = Extractor(model).extract_model([value.name for value in model.graph.input], outputs)
    used = {name for node in part.graph.node for name in node.input}
    for unused in [value for value in part.graph.input if value.name not in used]:
        part.graph.input.remove(unused)
    return part.SerializeToString()
