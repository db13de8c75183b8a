"""A server on 127.0.0.1 that answers only its own page."""

import logging
import secrets
import socket
from collections.abc import Callable

from flask import Flask, Response, abort, request
from werkzeug.serving import make_server

from ovseg_cli.core.errors import EXPECTED, describe
from ovseg_cli.models.folder import ModelFolder
from ovseg_cli.pipeline.run import Run
from ovseg_cli.review.routes import create_routes

HOST = "127.0.0.1"
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def serve(run: Run, models: ModelFolder, port: int, announce: Callable[[str], None]) -> None:
    """Serve until Ctrl-C. `announce` is called with the page's URL."""
    secret = secrets.token_urlsafe(16)
    app = create_app(run, models, secret)
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with socket.create_server((HOST, port)) as listener:
        server = make_server(HOST, port, app, threaded=True, fd=listener.fileno())
        announce(f"http://{HOST}:{listener.getsockname()[1]}/{secret}/")
        server.serve_forever()


def create_app(run: Run, models: ModelFolder, secret: str) -> Flask:
    """Every path starts with `secret`, so that other pages and other users cannot guess one."""
    app = Flask(__name__, static_folder=None)
    app.config.update(TRUSTED_HOSTS=[HOST, "localhost"], MAX_CONTENT_LENGTH=10_000_000)
    app.register_blueprint(create_routes(run, models), url_prefix=f"/{secret}")
    app.before_request(_reject_other_origins)
    app.after_request(_add_headers)
    for kind in EXPECTED:
        app.register_error_handler(kind, lambda error: ({"error": describe(error)}, 400))
    return app


def _reject_other_origins() -> None:
    if request.origin not in (None, request.host_url.rstrip("/")):
        abort(403)


def _add_headers(response: Response) -> Response:
    response.headers.update(HEADERS)
    return response
