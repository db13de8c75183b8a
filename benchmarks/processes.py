"""Timing the real command, and weighing it with all its workers."""

import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from typing import NamedTuple

import psutil

from ovseg_cli.core.cores import usable_cores


class Cost(NamedTuple):
    seconds: float
    peak_mb: int  # sampled ten times a second
    printed: str


def create_pool():
    """Workers are spawned: forked from a server that has imported the libraries, they can hang."""
    return ProcessPoolExecutor(usable_cores(), get_context("spawn"))


def command(*arguments):
    return [sys.executable, "-m", "ovseg_cli", *map(str, arguments)]


def run_ovseg(*arguments, watch=None):
    start, peak, ended = time.perf_counter(), 0, None
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command(*arguments), **pipes) as process:
        while not ended:
            try:
                ended = process.communicate(timeout=0.1)
            except subprocess.TimeoutExpired:
                with suppress(psutil.Error):
                    family = [own := psutil.Process(process.pid), *own.children()]
                    peak = max(peak, sum(member.memory_info().rss for member in family))
                if watch:
                    watch()
    if process.returncode:
        sys.exit(ended[1])
    return Cost(time.perf_counter() - start, round(peak / 1e6), ended[0])
