"""Downloads from a mock hub on 127.0.0.1."""

import hashlib
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

CONTENT, REVISION = b"tensors", "a" * 40
SHA256 = hashlib.sha256(CONTENT).hexdigest()
FETCH_SCRIPT = f"""
from ovseg_cli.models.download import fetch
from ovseg_cli.models.manifest import Checkpoint
checkpoint = Checkpoint("owner/model", {REVISION!r}, "MIT", {{"model.bin": {SHA256!r}}})
print(fetch(checkpoint, "model.bin").read_text())
"""


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append((self.path, self.headers["User-Agent"]))
        self.send_response(200)
        self.send_header("X-Repo-Commit", REVISION)
        self.send_header("ETag", SHA256)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(CONTENT)


@pytest.fixture
def hub_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("preamble", ["", "import huggingface_hub.file_download"])
def test_download_bounds_timeouts_and_sends_no_telemetry(hub_server, tmp_path, preamble):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment |= {
        "HF_ENDPOINT": f"http://127.0.0.1:{hub_server.server_port}",
        "HF_HOME": str(tmp_path),
        "HF_HUB_ETAG_TIMEOUT": "1500000000",
        "HF_HUB_DOWNLOAD_TIMEOUT": "1500000000",
        "NO_PROXY": "127.0.0.1",
    }
    command = [sys.executable, "-c", preamble + FETCH_SCRIPT]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.stdout.strip() == CONTENT.decode(), result.stderr
    paths, user_agents = map(set, zip(*hub_server.requests, strict=True))
    assert paths == {f"/owner/model/resolve/{REVISION}/model.bin"}
    assert not any("agent/" in value or "torch/" in value for value in user_agents)
