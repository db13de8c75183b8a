"""ovseg from Python. These names are public; all other modules may change."""

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.results import EditResult, FinishedFrame, FrameMask, TrackSummary
from ovseg_cli.core.settings import Preset, Settings
from ovseg_cli.detection.queries import Example, Wanted, WantedClass
from ovseg_cli.formats.options import ExportOptions
from ovseg_cli.pipeline.clips import ClipSummary
from ovseg_cli.pipeline.editor import Editor
from ovseg_cli.pipeline.run import Run
from ovseg_cli.pipeline.segmenter import Segmenter, Stream

__all__ = [
    "ClipSummary",
    "EditResult",
    "Editor",
    "Example",
    "ExportOptions",
    "FinishedFrame",
    "FrameMask",
    "OvsegError",
    "Preset",
    "Run",
    "Segmenter",
    "Settings",
    "Stream",
    "TrackSummary",
    "Wanted",
    "WantedClass",
]
