import os
import random
import time
from contextlib import contextmanager, suppress
from itertools import cycle, islice
from threading import Thread, Timer
from types import SimpleNamespace

import pytest
import stream_servers as servers
from live import encode_packets, pace_packets

from ovseg_cli.video import live_input, live_source, pacing
from ovseg_cli.video.live_source import LiveSource

pytestmark = pytest.mark.slow

IMAGES = servers.make_grey_images(24)


@pytest.fixture
def short_timeouts(monkeypatch):
    monkeypatch.setattr(live_input, "STALL_TIMEOUT_SECONDS", 1.0)
    monkeypatch.setattr(live_source, "RECONNECT_DELAY_SECONDS", 0)


@contextmanager
def redirect_stdin(fd):
    original = os.dup(0)
    os.dup2(fd, 0)
    try:
        yield
    finally:
        os.dup2(original, 0)
        os.close(original)


@contextmanager
def pipe_to_stdin(chunks):
    def write_chunks():
        with suppress(BrokenPipeError), os.fdopen(write_fd, "wb", buffering=0) as pipe:
            for chunk in chunks:
                pipe.write(chunk)

    read_fd, write_fd = os.pipe()
    Thread(target=write_chunks, daemon=True).start()
    with os.fdopen(read_fd, "rb"), redirect_stdin(read_fd):
        yield


def read_slowly(source):
    """Return the indices of the images, read at under half of their frame rate."""
    indices = []
    for arrival in source:
        indices.append(servers.get_image_index(arrival.frame.image))
        time.sleep(0.09)
    return indices


@pytest.mark.parametrize("format_name", ["mpegts", "mp4"])
def test_a_piped_file_drops_no_frame(format_name):
    data = servers.encode_container(IMAGES[:12], format_name)
    assert len(data) > 1 << 16  # too long for FFmpeg to seek back from an MP4's index
    with pipe_to_stdin([data]):
        assert read_slowly(LiveSource("-")) == list(range(12))


def test_a_redirected_file_drops_no_frame(tmp_path):
    (path := tmp_path / "grey.mp4").write_bytes(servers.encode_container(IMAGES[:12], "mp4"))
    with path.open("rb") as file, redirect_stdin(file.fileno()):
        assert read_slowly(LiveSource("-")) == list(range(12))


def test_a_live_pipe_drops_frames(monkeypatch):
    monkeypatch.setattr(pacing, "MIN_WINDOW_SECONDS", 2)
    packets = islice(cycle(encode_packets(IMAGES)), 24 * 60)
    source = LiveSource("-")
    with pipe_to_stdin(pace_packets(p for p in packets if not source.dropped)):
        read_slowly(source)
    assert source.dropped


def test_a_live_stream_drops_frames_and_counts_them():
    with servers.serve_connections(
        servers.send_and_close(b"".join(encode_packets(IMAGES)))
    ) as host:
        indices = read_slowly(source := LiveSource(f"tcp://{host}"))
    assert source.dropped and len(indices) + source.dropped == 24 and indices[-1] == 23
    assert source.warnings == [f"{source.dropped} frames were dropped to keep up"]


@pytest.mark.parametrize(
    ("speed_range", "is_live"),
    [((1, 1), True), ((5, 5), False), ((0.5, 0.5), False), ((0.8, 1.2), False)],
)
def test_only_a_pipe_at_the_pace_of_the_clock_is_live(speed_range, is_live):
    generator, detector, clock, verdicts = random.Random(0), pacing.PaceDetector(), 0.0, []
    for second in range(600):
        speed = generator.uniform(*speed_range)
        for index in range(24):
            clock += 1 / 24 / speed
            detector.add_arrival(clock + generator.uniform(0, 0.04), second + index / 24)
        verdicts.append(detector.is_live)
    assert not verdicts[0] and set(verdicts[6:]) == {is_live}


def test_reading_ahead_is_bounded():
    def generate_packets():
        for index in range(1000):
            backlogs.append(index - consumed_count)
            yield SimpleNamespace(size=pacing.MAX_BUFFERED_BYTES // 4, dts=None)

    backlogs, consumed_count = [], 0
    for _ in pacing.ReadAheadBuffer(generate_packets(), 24):
        consumed_count += 1
    assert consumed_count == 1000 and max(backlogs) <= 5


@pytest.mark.parametrize("format_name", ["h264", "mpegts"])
def test_a_stalled_stream_is_reconnected(short_timeouts, format_name):
    first, second = (servers.encode_container(i, format_name) for i in (IMAGES[:12], IMAGES[12:]))
    handlers = servers.send_and_stall(first), servers.send_and_close(second)
    with servers.serve_connections(*handlers) as host:
        source = LiveSource(f"tcp://{host}")
        frames = [arrival.frame for arrival in source]
    assert [servers.get_image_index(f.image) for f in frames] == [f.index for f in frames]
    assert frames[-1].index == 23 == len(frames) + source.dropped - 1
    assert [f.seconds for f in frames] == sorted({f.seconds for f in frames})
    assert "1 interruptions were bridged by reconnecting" in source.warnings


def test_a_stream_that_stays_silent_ends_with_a_warning(short_timeouts, monkeypatch):
    monkeypatch.setattr(live_source, "RECONNECT_TIMEOUT_SECONDS", 0)
    with servers.serve_connections(
        servers.send_and_stall(b"".join(encode_packets(IMAGES)))
    ) as host:
        assert list(source := LiveSource(f"tcp://{host}"))[-1].frame.index == 23
    assert source.warnings[0] == "the stream broke off: timed out"


def test_stop_does_not_wait_for_a_connection(monkeypatch):
    monkeypatch.setattr(live_input, "STALL_TIMEOUT_SECONDS", 60.0)
    with servers.serve_connections() as host:
        source = LiveSource(f"tcp://{host}")
        Timer(0.1, source.stop).start()
        assert not list(source)  # the timeout would raise


def test_rtsp_works_where_udp_is_blocked():
    with servers.serve_connections(servers.send_rtsp_over_tcp_only(encode_packets(IMAGES))) as host:
        source = LiveSource(f"rtsp://{host}/camera")
        frame = next(iter(source)).frame
        source.stop()
    assert servers.get_image_index(frame.image) == frame.index


def test_a_macos_camera_is_asked_for_a_rate_that_it_supports(monkeypatch):
    monkeypatch.setattr(live_input, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(live_input.av, "open", lambda *arguments, timeout: arguments)
    target, _, format_name, options = live_input.open_address("camera:0")
    assert (target, format_name, options["framerate"]) == ("0", "avfoundation", "30")
