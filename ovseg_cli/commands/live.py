"""The part of `ovseg segment` that is particular to live sources."""

import errno
import os
import re
import signal
import sys
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from ovseg_cli.core.urls import restore_argument

if TYPE_CHECKING:
    from ovseg_cli.pipeline.job import Job
    from ovseg_cli.pipeline.segmenter import Segmenter

_LIVE = re.compile(r"-|camera:.+|/dev/video\d+|[a-zA-Z][a-zA-Z0-9+]+://.+")
_STDOUT, _STDERR = 1, 2
# A closed pipe gives EPIPE, or EINVAL on Windows. A lost terminal gives EIO.
_CLOSED_OUTPUT_ERRNOS = (errno.EPIPE, errno.EINVAL, errno.EIO, errno.ECONNRESET)


def is_live(text: str) -> bool:
    return bool(_LIVE.fullmatch(text))


def recording_in(out: Path) -> Path:
    from ovseg_cli.store.output_directory import RECORDINGS

    moment = f"{datetime.now():%Y%m%d-%H%M%S-%f}"[:-3]
    return out / RECORDINGS / f"live-{moment}.mp4"


def run_live_session(address: str, job: Job, segmenter: Segmenter) -> Job:
    """Label until the source ends, standard output is closed, or a signal arrives.

    Return the job that exports the recording.
    """
    from ovseg_cli.commands import terminal
    from ovseg_cli.pipeline.live import label_live
    from ovseg_cli.video.live_source import LiveSource

    terminal.results.file = sys.stderr  # standard output is for the lines
    terminal_fds = list(filter(os.isatty, (_STDOUT, _STDERR)))  # false after a hang-up

    def print_message(message: str) -> None:
        try:
            print(terminal.printable(message), file=sys.stderr, flush=True)
        except OSError:
            _discard_output([_STDERR])

    def print_line(line: str) -> None:
        try:
            print(line, end="", flush=True)
        except OSError as error:
            is_closed = error.errno in _CLOSED_OUTPUT_ERRNOS
            is_shared = is_closed and os.path.sameopenfile(_STDOUT, _STDERR)
            _discard_output([_STDOUT, _STDERR] if is_shared else [_STDOUT])
            if not is_closed:
                raise
            source.stop()

    def handle_hangup(*_: object) -> None:
        _discard_output(terminal_fds)
        source.stop()

    source = LiveSource(restore_argument(address), print_message, job.out.path)
    # This handler stays, so that the exports are written too. `nohup` is respected.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, handle_hangup)
    with ExitStack() as stack:

        def start_session() -> None:
            for number in (signal.SIGINT, signal.SIGTERM):
                previous_handler = signal.signal(number, lambda *_: source.stop())
                stack.callback(signal.signal, number, previous_handler)
            print_message(f"Labelling {source.name}. Ctrl-C stops, and keeps the results.")

        label_live(source, job, segmenter, print_line, start_session)
    return job


def _discard_output(fds: list[int]) -> None:
    with Path(os.devnull).open("wb") as null_device:
        for fd in fds:
            os.dup2(null_device.fileno(), fd)
