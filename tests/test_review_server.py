"""The review server's HTTP interface, without a browser."""

import mimetypes
import random
import shutil
from contextlib import nullcontext
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
import stored

from ovseg_cli.api import Run
from ovseg_cli.pipeline.inputs import find_sources
from ovseg_cli.pipeline.job import Job
from ovseg_cli.pipeline.plan import Plan
from ovseg_cli.pipeline.pools import LocalPool
from ovseg_cli.review.drawing import Stroke, paint_strokes
from ovseg_cli.review.server import create_app
from ovseg_cli.store.listing import Classes
from ovseg_cli.store.output_directory import OutputDirectory
from ovseg_cli.video.frames import EVERYTHING, Selection
from ovseg_cli.video.source import ImageGrouping

CLIP, API = "a & b", "/secret/api/clips/0"


def create_client(run):
    return create_app(run, stored.make_fake_segmenter().models, "secret").test_client()


def post_edit(client, kind, headers=None, **body):
    body.setdefault("revision", client.get(API).json["revision"])
    return client.post(f"{API}/edits/{kind}", json=body, headers=headers)


@pytest.fixture
def run(tmp_path):
    return Run(stored.make_folder(tmp_path))


def write_indexed_clip(path, codec, ticks):
    """Frame n is white in the columns 4n to 4n + 3. Without `codec`, `path` is a directory."""
    images = np.zeros((len(ticks), 48, 160, 3), np.uint8)
    for index, image in enumerate(images):
        image[:, 4 * index : 4 * index + 4] = 255
    if not codec:
        path.mkdir()
        for index, image in enumerate(images):
            cv2.imwrite(path / f"{index}.png", image)
        return
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, 25, {"g": "9", "bf": "2"}, width=160, height=48)
        for tick, image in zip(ticks, images, strict=True):
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts, frame.time_base = tick, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


@pytest.mark.parametrize(
    ("name", "codec", "ticks", "selection"),
    [
        ("variable-rate.mkv", "h264", [n + n * n // 9 for n in range(36)], EVERYTHING),
        ("selected.mp4", "h264", range(36), Selection(start=0.2, every=3)),
        ("unindexed.avi", "mpeg4", range(36), EVERYTHING),
        ("images", None, range(36), Selection(every=2)),
    ],
)
def test_images_have_the_index_of_their_masks(tmp_path, name, codec, ticks, selection):
    write_indexed_clip(tmp_path / name, codec, ticks)
    segmenter = stored.make_fake_segmenter()
    classes = Classes.numbered(segmenter.wanted.labels)
    plan = Plan(find_sources([tmp_path / name], grouping=ImageGrouping.FRAMES), classes, selection)
    job = Job(plan, OutputDirectory(tmp_path / "out"), [], overlays=False)
    job.run(LocalPool(segmenter, 1), lambda *_: nullcontext(lambda _: None))
    client = create_client(run := Run(tmp_path / "out"))
    seconds = {frame.index: frame.seconds for frame in run.frames()}
    assert len(seconds) >= 10
    indices = list(seconds)
    for index in [*indices, *indices[::-4], *random.Random(0).choices(indices, k=8)]:
        jpeg = client.get(f"{API}/image?frame={index}&reduction=2").data
        image = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)
        assert image.shape == (24, 80) and image.mean(0).argmax() // 2 == index
    frames = client.get(f"{API}/masks?first={indices[1]}&count=64&candidates=0").json
    assert {frame["index"]: frame["seconds"] for frame in frames} == dict([*seconds.items()][1:])


def test_requests_from_other_pages_are_rejected(run):
    client = create_client(run)
    assert client.get("/guess/api/clips").status_code == 404
    assert client.get("/secret/../routes.py").status_code == 404
    for headers, status in (({"Origin": "http://other.test"}, 403), ({"Host": "other.test"}, 400)):
        assert post_edit(client, "drop", headers, tracks=[1]).status_code == status
    assert len(run.tracks(CLIP)) == 3
    assert post_edit(client, "drop", {"Origin": "http://localhost"}, tracks=[1]).status_code == 200
    assert len(run.tracks(CLIP)) == 2


def test_mime_types_ignore_the_system_registry(run, monkeypatch):
    mimetypes.init()
    for suffix in (".js", ".css"):
        monkeypatch.setitem(mimetypes.types_map, suffix, "text/plain")
    client = create_client(run)
    for name, expected in (("vendor/index.js", "text/javascript"), ("style.css", "text/css")):
        with client.get(f"/secret/{name}") as response:
            assert response.mimetype == expected


def test_an_edit_from_a_stale_page_is_not_applied(run):
    client = create_client(run)
    revision = client.get(API).json["revision"]
    with run.editing(CLIP) as editor:
        editor.trim(1, 0, 2)
    assert "changed elsewhere" in post_edit(client, "undo", revision=revision).json["error"]
    assert {track["id"]: track["spans"] for track in client.get(API).json["tracks"]}[1] == [[3, 5]]


def test_bad_requests_name_their_cause(run, tmp_path):
    client = create_client(run)
    assert "has no track 9" in post_edit(client, "drop", tracks=[9]).json["error"]
    assert "frame 6 is not" in client.get(f"{API}/image?frame=6&reduction=1").json["error"]
    (tmp_path / "greys.mp4").unlink()
    assert "greys.mp4" in client.get(f"{API}/image?frame=0&reduction=1").json["error"]


def test_a_clip_of_the_previous_release_can_be_reviewed(tmp_path):
    released = shutil.copytree(Path(__file__).with_name("released") / "0.2.0", tmp_path / "copy")
    client = create_client(Run(released / "out"))
    clip = next(clip for clip in client.get("/secret/api/clips").json if clip["name"] == "walk")
    path = f"/secret/api/clips/{clip['index']}"
    clip = client.get(path).json
    assert clip["tracks"] and clip["history"] and not clip["has_candidates"]
    assert client.get(f"{path}/masks?first=0&count=1&candidates=1").json[0]["masks"]
    undone = client.post(f"{path}/edits/undo", json={"revision": clip["revision"]}).json
    assert clip["history"][-1]["message"] in undone["message"]


def test_strokes_apply_in_order():
    line, eraser = Stroke([[2.5, 5.5], [12.5, 5.5]], 0.5, False), Stroke([[7.5, 5.5]], 0.5, True)
    mask = paint_strokes(None, [line, eraser], (20, 10))
    assert (mask.box, mask.area) == ((2, 5, 11, 1), 10)
    assert paint_strokes(None, [eraser, line], (20, 10)).area == 11
    assert paint_strokes(mask, [Stroke([[7, 5]], 30, True)], (20, 10)) is None
