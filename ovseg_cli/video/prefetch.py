"""Decoding beside the work that uses the frames."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from ovseg_cli.video.frames import Frame


def prefetched(frames: Iterable[Frame], depth: int = 3) -> Iterator[Frame]:
    source = iter(frames)
    with ThreadPoolExecutor(1) as decoder:
        ahead = [decoder.submit(next, source, None) for _ in range(depth)]
        while frame := ahead.pop(0).result():
            ahead.append(decoder.submit(next, source, None))
            yield frame
