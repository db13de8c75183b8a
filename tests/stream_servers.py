"""Mock servers on 127.0.0.1, and short videos for them to send."""

import io
import re
import socket
import struct
from contextlib import contextmanager, suppress
from threading import Thread

import av
import numpy as np


def make_grey_images(count):
    """Image N has a mean of about 5 N + 20, from which `get_image_index` recovers N.

    Noise makes their video longer than FFmpeg's probe and its input buffer.
    """
    noise = np.random.default_rng(0).integers(0, 41, (count, 96, 128, 1), np.uint8).repeat(3, -1)
    return [layer + 5 * index for index, layer in enumerate(noise)]


def get_image_index(image):
    return round((image.mean() - 20) / 5)


def encode_container(images, format_name):
    buffer = io.BytesIO()
    with av.open(buffer, "w", format_name) as container:
        stream = container.add_stream("libx264", 24, {"preset": "veryfast", "qp": "10"})
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())
    return buffer.getvalue()


@contextmanager
def serve_connections(*handlers):
    """Yield `host:port`. Each handler takes one connection, and later ones get no answer."""

    def serve():
        for handler in handlers:
            with suppress(OSError), listener.accept()[0] as client:
                handler(client)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        Thread(target=serve, daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"


def send_and_close(data):
    return lambda client: client.sendall(data)


def send_and_stall(data):
    def handle(client):
        client.sendall(data)
        while client.recv(4096):
            pass

    return handle


def send_rtsp_over_tcp_only(packets):
    """An RTSP server behind a firewall: it accepts UDP too, but no datagram arrives."""
    description = "v=0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:video\r\n"

    def handle(client):
        is_tcp = False
        while request := client.recv(4096).decode():
            headers = [re.search("CSeq: [0-9]+", request)[0], "Session: 1"]
            body = description if request.startswith("DESCRIBE") else ""
            if transport := re.search(r"Transport: [^\r]+", request):
                is_tcp = "TCP" in transport[0]
                headers.append(transport[0] + ";server_port=0-0" * (not is_tcp))
            headers.append(f"Content-Length: {len(body)}")
            client.sendall("\r\n".join(["RTSP/1.0 200 OK", *headers, "", body]).encode())
            if request.startswith("PLAY") and is_tcp:
                client.sendall(b"".join(_make_interleaved_rtp(packets)))

    return handle


def _make_interleaved_rtp(packets):
    sequence_number = 0
    for index, packet in enumerate(packets):
        for unit in re.split(b"\0?\0\0\1", packet)[1:]:
            sequence_number += 1
            rtp = struct.pack(">BBHII", 0x80, 96, sequence_number, index * 3750, 1) + unit
            yield struct.pack(">cBH", b"$", 0, len(rtp)) + rtp
