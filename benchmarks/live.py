"""A 480p stream served on 127.0.0.1 at its real pace: frames kept, and their latency.

    python benchmarks/live.py [VIDEO CLASSES]

Latency runs from sending a frame's packet to reading its line, so it includes the decoder's wait.
"""

import json
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from threading import Thread

import av
import long_clips
import numpy as np
from processes import command

from ovseg_cli.video.pyav_reader import PyAVReader

RATE, SECONDS, SETTLING = 24, 30, 1


def encode_packets(images):
    """Return one packet of raw H.264 for each image."""
    encoder, packets = av.CodecContext.create("libx264", "w"), []
    encoder.options = {"tune": "zerolatency", "preset": "veryfast", "g": "48"}
    encoder.framerate, encoder.pix_fmt = RATE, "yuv420p"
    for index, image in enumerate(images):
        if not index:
            encoder.height, encoder.width = image.shape[:2]
        av_frame = av.VideoFrame.from_ndarray(image, "rgb24")
        av_frame.pts = index
        packets += map(bytes, encoder.encode(av_frame))
    return packets


def pace_packets(packets):
    """Yield each packet at its time."""
    start = time.monotonic()
    for index, packet in enumerate(packets):
        time.sleep(max(0, start + index / RATE - time.monotonic()))
        yield packet


@contextmanager
def serve_stream(packets):
    """Yields the address, and a list that fills with the time at which each frame is sent."""
    sent = []

    def serve():
        with suppress(OSError), listener.accept()[0] as client:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for packet in pace_packets(packets):
                sent.append(time.monotonic())
                client.sendall(packet)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        Thread(target=serve, daemon=True).start()
        yield f"tcp://127.0.0.1:{listener.getsockname()[1]}", sent


def main(video=None, classes="cat,dog"):
    images = (frame.image for frame in PyAVReader(Path(video))) if video else long_clips.passing()
    with (
        serve_stream(encode_packets(islice(images, RATE * SECONDS))) as (address, sent),
        tempfile.TemporaryDirectory() as out,
    ):
        job = command("segment", address, "--classes", classes, "--out", out, "--no-overlay")
        with subprocess.Popen(job, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            lines = [(time.monotonic(), json.loads(line)) for line in process.stdout]
    first = SETTLING * RATE  # until then, the stream's format is being worked out
    lines = [(clock, line) for clock, line in lines if line["source_frame"] >= first]
    waits = [1000 * (clock - sent[line["source_frame"]]) for clock, line in lines]
    objects = np.mean([len(line["objects"]) for _, line in lines])
    print(f"{len(lines)} of {len(sent) - first} frames, with {objects:.1f} objects each")
    print("latency in ms: median {:.0f}, 99% {:.0f}".format(*np.percentile(waits, [50, 99])))


if __name__ == "__main__":
    main(*sys.argv[1:])
