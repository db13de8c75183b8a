"""The page's files and its HTTP interface. A clip is addressed by index, so any name works."""

from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from flask import Blueprint, Response, abort, request, send_from_directory

from ovseg_cli.core.files import file_stamp
from ovseg_cli.core.results import EditResult
from ovseg_cli.models.folder import ModelFolder
from ovseg_cli.pipeline.run import Run
from ovseg_cli.review.clip_session import ClipSession
from ovseg_cli.review.documents import Json, describe_edit
from ovseg_cli.review.drawing import Drawing, DrawingService, Propagation, PropagationCancelledError
from ovseg_cli.store.edits import StoreEditor

PAGE_DIRECTORY = Path(__file__).with_name("page")
# On Windows, `mimetypes` reads the registry, where .js may be text/plain.
MIME_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
FILE_CACHE_SECONDS = 86_400  # each start of the server has its own URLs
MAX_OPEN_CLIPS = 4
MAX_MASK_FRAMES = 64
MAX_FRAME_INDEX = 2**40

EDITS: dict[str, Callable[[StoreEditor, Json], EditResult]] = {
    "accept": lambda editor, body: editor.accept(*body["tracks"]),
    "accept-all": lambda editor, _: editor.accept_all(),
    "unaccept": lambda editor, body: editor.unaccept(*body["tracks"]),
    "drop": lambda editor, body: editor.drop(*body["tracks"]),
    "merge": lambda editor, body: editor.merge(*body["tracks"]),
    "promote": lambda editor, body: editor.promote(*body["candidates"]),
    "relabel": lambda editor, body: editor.relabel(body["tracks"], body["label"]),
    "split": lambda editor, body: editor.split(body["track"], body["frame"]),
    "trim": lambda editor, body: editor.trim(body["track"], body["first"], body["last"]),
    "undo": lambda editor, _: editor.undo(),
    "redo": lambda editor, _: editor.redo(),
}


def create_routes(run: Run, models: ModelFolder) -> Blueprint:
    routes, drawing_service = Blueprint("review", __name__), DrawingService(models)
    propagations: dict[str, Propagation] = defaultdict(Propagation)  # a cancel may arrive first

    @lru_cache(MAX_OPEN_CLIPS)
    def get_session(clip: int) -> ClipSession:
        return ClipSession(run, run.clip_names[clip]) if clip < len(run.clip_names) else abort(404)

    @lru_cache(len(run.clip_names))
    def summarize_clip(clip: int, _stamp: str) -> Json:
        return get_session(clip).describe_progress()

    @routes.get("/")
    @routes.get("/<path:name>")
    def get_file(name: str = "index.html") -> Response:
        mime_type = MIME_TYPES.get(Path(name).suffix, "text/plain")
        return send_from_directory(
            PAGE_DIRECTORY, name, mimetype=mime_type, max_age=FILE_CACHE_SECONDS
        )

    @routes.get("/api/clips")
    def list_clips() -> list[Json]:
        clips = [
            {"index": index, "name": name} | summarize_clip(index, file_stamp(run.out.store(name)))
            for index, name in enumerate(run.clip_names)
        ]
        return sorted(clips, key=lambda clip: (clip["is_checked"], -clip["weight"]))

    @routes.get("/api/clips/<int:clip>")
    def get_clip(clip: int) -> Json:
        return {"index": clip} | get_session(clip).describe_clip()

    @routes.get("/api/clips/<int:clip>/candidates")
    def list_candidates(clip: int) -> list[Json]:
        return get_session(clip).describe_candidates()

    @routes.get("/api/clips/<int:clip>/image")
    def get_image(clip: int) -> Response:
        frame, reduction = (
            _get_integer("frame", 0, MAX_FRAME_INDEX),
            _get_integer("reduction", 1, 16),
        )
        session = get_session(clip)
        with session.open_store() as store:
            jpeg = session.images.encode_frame(store, frame, reduction)
        return Response(jpeg, mimetype="image/jpeg")

    @routes.get("/api/clips/<int:clip>/masks")
    def list_masks(clip: int) -> list[Json]:
        return get_session(clip).describe_masks(
            _get_integer("first", 0, MAX_FRAME_INDEX),
            _get_integer("count", 1, MAX_MASK_FRAMES),
            with_candidates=bool(_get_integer("candidates", 0, 1)),
        )

    @routes.post("/api/clips/<int:clip>/edits/<kind>")
    def apply_edit(clip: int, kind: str) -> Json:
        edit, body = EDITS.get(kind) or abort(404), request.get_json()
        result = get_session(clip).apply_edit(body["revision"], lambda editor: edit(editor, body))
        return describe_edit(result)

    @routes.post("/api/clips/<int:clip>/prepare")
    def prepare_frame(clip: int) -> Json:
        session = get_session(clip)
        with session.open_store() as store:
            drawing_service.prepare_frame(store, session.footage, request.get_json()["frame"])
        return {}

    @routes.post("/api/clips/<int:clip>/preview")
    def preview_drawing(clip: int) -> Json:
        session, drawing = get_session(clip), Drawing.from_json(request.get_json())
        with session.open_store() as store:
            return drawing_service.preview_drawing(store, session.footage, drawing)

    @routes.post("/api/clips/<int:clip>/propagations/<key>")
    def save_drawing(clip: int, key: str) -> Json:
        session, body = get_session(clip), request.get_json()
        arguments = Drawing.from_json(body), body["frames"], body["take_from"], propagations[key]
        try:
            result = session.apply_edit(
                body["revision"],
                lambda editor: drawing_service.save_drawing(editor, session.footage, *arguments),
            )
        except PropagationCancelledError:
            return {"message": "Cancelled. Nothing was saved.", "is_cancelled": True}
        return describe_edit(result)

    @routes.get("/api/propagations/<key>")
    def get_propagation(key: str) -> Json:
        return vars(propagations[key])

    @routes.post("/api/propagations/<key>/cancel")
    def cancel_propagation(key: str) -> Json:
        propagations[key].is_cancelled = True
        return vars(propagations[key])

    return routes


def _get_integer(name: str, minimum: int, maximum: int) -> int:
    value = request.args.get(name, -1, type=int)
    return value if minimum <= value <= maximum else abort(400)
