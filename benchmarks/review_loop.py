"""The review page's playback pace, step time and edit time, in Chromium. It needs a quiet machine.

    PYTHONPATH=tests python benchmarks/review_loop.py DIRECTORY [--frames 10000]

The first run writes a 1080p H.264 clip with 50 moving objects, and their masks, to DIRECTORY.
"""

import argparse
import statistics
import time
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from browsing import Page, run_review_command
from skimage import data

from ovseg_cli.core.mask_algebra import encode_frame_mask
from ovseg_cli.core.rejections import RejectionStats
from ovseg_cli.core.results import TrackSummary
from ovseg_cli.store.index import Index
from ovseg_cli.store.output_directory import OutputDirectory
from ovseg_cli.store.track_store import ClipMetadata, TrackStore
from ovseg_cli.video.source import Source

SIZE_WH, FRAME_RATE, OBJECT_COUNT = (1920, 1080), 25, 50
PERIOD = 250  # the scene repeats after this many frames, which is also x264's keyframe interval
PLAY_SECONDS, STEP_COUNT = 4, 40

# Each time runs from the key event until the browser has painted the result.
SCRIPT_HELPERS = """
    const { effect } = await import("./vendor/index.js");
    const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
    const press = (key) =>
        document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
    async function timeUntil(action, isDone) {
        const start = performance.now();
        action();
        let stop;
        await new Promise((resolve) => (stop = effect(() => void (isDone() && resolve()))));
        stop();
        await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
        return performance.now() - start;
    }
    const seek = (frame) =>
        timeUntil(() => (state.frame = frame), () => state.shown.index === frame);
"""
PLAY_SCRIPT = """
    const [first, speed, seconds] = arguments, shown = [];
    state.speed = speed;
    await seek(first);
    await sleep(1500);
    const stop = effect(() => void shown.push([performance.now() / 1000, state.shown.index]));
    press(" ");
    await sleep(1000 * seconds);
    state.playUntil = null;
    stop();
    return shown;
"""
STEP_SCRIPT = """
    const [first, direction, count] = arguments, times = [];
    await seek(first);
    await sleep(3000);
    for (let index = 1; index <= count; index++) {
        const key = direction > 0 ? "ArrowRight" : "ArrowLeft", frame = first + index * direction;
        times.push(await timeUntil(() => press(key), () => state.shown.index === frame));
        await sleep(80);
    }
    return times;
"""
SEEK_SCRIPT = """
    const times = [];
    for (const frame of arguments[0]) times.push(await seek(frame));
    return times;
"""
EDIT_SCRIPT = """
    const times = [];
    for (const key of arguments[0]) {
        const { revision } = state.clip;
        times.push(await timeUntil(() => press(key), () => state.clip.revision !== revision));
    }
    return times;
"""


def create_scene():
    """Yield `PERIOD` images with their masks: textured figures on a photograph that pans."""
    background = cv2.resize(data.coffee(), SIZE_WH, interpolation=cv2.INTER_CUBIC)
    texture = cv2.resize(data.astronaut(), (110, 200), interpolation=cv2.INTER_AREA)
    figure = np.zeros(texture.shape[:2], np.uint8)
    cv2.ellipse(figure, (55, 75), (45, 55), 0, 0, 360, 1, -1)
    cv2.circle(figure, (55, 18), 17, 1, -1)
    cv2.polylines(figure, [np.array([[18, 186], [55, 90], [92, 186]])], False, 1, 24)
    pixels = figure.view(bool)
    for index in range(PERIOD):
        phase = 2 * np.pi * index / PERIOD
        image, masks = np.roll(background, round(120 * np.sin(phase)), axis=1), []
        for key in range(OBJECT_COUNT):
            row, column = divmod(key, 10)
            left, top = 40 + 190 * column + round(38 * np.sin(3 * phase + key)), 8 + 215 * row
            region = np.s_[top : top + 200, left : left + 110]
            image[region][pixels] = texture[pixels]
            masks.append(encode_frame_mask(key + 1, region, pixels, SIZE_WH, 0.9))
        yield image, masks


def write_labelled_clip(directory, frame_count):
    """One period is encoded, and its packets are repeated."""
    (store_path := OutputDirectory(directory).store("crowd")).parent.mkdir(parents=True)
    period_path, video_path, masks = directory / "period.mp4", directory / "crowd.mp4", []
    with av.open(period_path, "w") as container:
        stream = container.add_stream("h264", FRAME_RATE, {"preset": "veryfast", "crf": "20"})
        stream.width, stream.height = SIZE_WH
        for image, frame_masks in create_scene():
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
            masks.append(frame_masks)
        container.mux(stream.encode())
    with av.open(video_path, "w") as container:
        for first in range(0, frame_count, PERIOD):
            with av.open(period_path) as period:
                if not first:
                    stream = container.add_stream_from_template(period.streams.video[0])
                for packet in filter(lambda packet: packet.size, period.demux()):
                    offset = int(Fraction(first, FRAME_RATE) / packet.time_base)
                    packet.pts, packet.dts = packet.pts + offset, packet.dts + offset
                    packet.stream = stream
                    container.mux(packet)
    source = Source(video_path.resolve())
    metadata = ClipMetadata(
        "crowd", str(source.path), FRAME_RATE, ["person"], {"video": source.digest()}
    )
    with TrackStore.create(store_path, metadata, source) as store:
        for key in range(1, OBJECT_COUNT + 1):
            store.put_track(TrackSummary(key, "person", key / OBJECT_COUNT))
        for index in range(frame_count):
            store.add_frame(index, index / FRAME_RATE, False, SIZE_WH)
            for mask in masks[index % PERIOD]:
                store.put_mask(index, mask)
        store.finish([], RejectionStats(), frame_count)
    Index.load(OutputDirectory(directory)).save(OutputDirectory(directory))


def print_times(name, milliseconds):
    median, p95 = statistics.median(milliseconds), np.percentile(milliseconds, 95)
    print(f"{name}: median {median:.0f} ms, 95% {p95:.0f} ms, max {max(milliseconds):.0f} ms")


def measure_page(page):
    def run_script(script, *arguments):
        return page.run_script(SCRIPT_HELPERS + script, *arguments)

    frame_count = page.evaluate("state.clip.last") + 1
    page.wait_until("[...document.querySelector('.thumbnails').children].every((e) => e.paint())")
    for speed in (1, 0.25, 2, 4):
        shown = run_script(PLAY_SCRIPT, frame_count // 2, speed, PLAY_SECONDS)
        (start, first), (end, last) = shown[0], shown[-1]
        rate, pace = (len(shown) - 1) / (end - start), (last - first) / (end - start) / FRAME_RATE
        print(f"play at {speed}×: {rate:.1f} frames a second shown, {pace:.2f}× real time")
    for name, direction, fraction in (("forward", 1, 0.3), ("backward", -1, 0.2)):
        first = round(fraction * frame_count) + PERIOD // 2
        print_times(f"step {name}", run_script(STEP_SCRIPT, first, direction, STEP_COUNT))
    frames = np.random.default_rng(0).integers(frame_count, size=8).tolist()
    print_times("jump to a random frame", run_script(SEEK_SCRIPT, frames))
    print_times("accept, and undo", run_script(EDIT_SCRIPT, list("aaauuu")))
    print_times("drop, and undo", run_script(EDIT_SCRIPT, list("dduu")))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--frames", type=int, default=1000, help="for a new clip; 1000 or more")
    parser.add_argument("--window", type=int, nargs=2, default=(1366, 768), metavar="PIXELS")
    arguments = parser.parse_args()
    if not arguments.directory.exists():
        write_labelled_clip(arguments.directory, arguments.frames)
    with Page() as page:
        page.set_viewport(*arguments.window)
        start = time.perf_counter()
        with run_review_command(arguments.directory) as url:
            page.open(url)
            print(f"from the command to the first frame: {time.perf_counter() - start:.1f} s")
            measure_page(page)


if __name__ == "__main__":
    main()
