import subprocess

import pytest
import stream_servers as servers
from live import encode_packets
from processes import command

from ovseg_cli.core.urls import parse_input_path, redact_arguments, redact_url, restore_argument

URL = "rtsp://me:secret@127.0.0.1:9/user=admin&password=secret/1?token=secret"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (URL, "rtsp://127.0.0.1:9"),
        ("rtsp://127.0.0.1?token=secret", "rtsp://127.0.0.1"),
        ("rtsp://me:sec@ret@127.0.0.1/1", "rtsp://127.0.0.1"),
        ("rtsp://me:sec/ret@127.0.0.1/1", "rtsp://127.0.0.1"),
        ("rtsp://me:sec#ret@127.0.0.1/1", "rtsp://127.0.0.1"),
        ("rtsp://me:123/456@127.0.0.1/1", "rtsp://..."),
        ("rtsp://me:s@ec/ret@127.0.0.1/1", "rtsp://..."),
        ("rtsp://127.0.0.1/password=sec@ret/1", "rtsp://..."),
        ("rtsp://me:secret", "rtsp://..."),
        ("rtsp:/me:secret@127.0.0.1/1", "rtsp:/127.0.0.1"),
        (f"--out={URL}", "--out=rtsp://127.0.0.1:9"),
        ("camera:0", "camera:0"),
        ("C:/clips/me@home.mp4", "C:/clips/me@home.mp4"),
    ],
)
def test_only_the_scheme_host_and_port_are_shown(text, expected):
    assert redact_url(text) == expected
    assert redact_arguments([text]) == [expected] and restore_argument(expected) == text


def test_an_existing_path_is_no_url(tmp_path):
    (path := tmp_path / "http:" / "clips").mkdir(parents=True)
    assert parse_input_path(str(path)) == path and redact_arguments([str(path)]) == [str(path)]


@pytest.mark.parametrize(
    "arguments",
    [
        ["preview", URL, "--classes", "cat"],
        ["bench", URL, "--classes", "cat"],
        ["segment", URL.replace("//", "/"), "--classes", "cat"],
        ["export", "a", URL],
        ["train", URL, "--classes", "cat", "--pack-only"],
    ],
)
def test_no_error_quotes_a_credential(tmp_path, arguments):
    result = subprocess.run(command(*arguments), capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode and "127.0.0.1:9" in result.stderr
    assert "secret" not in result.stdout + result.stderr


def test_a_live_run_sends_its_credentials_and_shows_or_stores_none(models, tmp_path):
    def send_video(client):
        requests.append(client.recv(4096))
        client.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        client.sendall(b"%x\r\n%b\r\n0\r\n\r\n" % (len(data), data))

    requests, data = [], b"".join(encode_packets(servers.make_grey_images(6)))
    with servers.serve_connections(send_video) as host:
        url = f"http://me:secret@{host}/password=secret/1?token=secret"
        job = command("segment", url, "--classes", "cat", "--out", tmp_path, "--no-overlay")
        result = subprocess.run(job, capture_output=True, check=True)
    assert b"/password=secret/1?token=secret" in requests[0]
    assert f"Labelling http://{host}. ".encode() in result.stderr
    stored = (path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"secret" not in b"".join([result.stdout, result.stderr, *stored])
