"""The review page in Chromium. The server runs in this process."""

import shutil
from contextlib import contextmanager
from itertools import combinations
from threading import Event, Thread
from types import SimpleNamespace

import footage
import numpy as np
import pytest
import stored
from browsing import Page
from selenium.webdriver import ActionChains, Keys
from tracklets import BLUE, FRAME_RATE, SIZE_WH, make_frames, make_tracklet
from werkzeug.serving import make_server

from ovseg_cli.api import Run
from ovseg_cli.core.mask_algebra import encode_array
from ovseg_cli.core.rejections import RejectionStats
from ovseg_cli.core.settings import RenderOptions
from ovseg_cli.review.clip_session import ClipSession
from ovseg_cli.review.drawing import Propagation
from ovseg_cli.review.server import create_app
from ovseg_cli.store.output_directory import OutputDirectory
from ovseg_cli.store.track_store import ClipMetadata, TrackStore
from ovseg_cli.store.writers import WholeClipWriter
from ovseg_cli.video.frames import Frame
from ovseg_cli.video.source import Source

CLIP = "a & b"
BACKGROUND, IN_TRACK_2, IN_TRACK_3 = (110, 165), (170, 140), (262, 80)


@pytest.fixture(scope="module")
def page():
    if not shutil.which("chromedriver"):
        pytest.skip("Chromium and its driver are not installed")
    with Page() as browser:
        yield browser


@contextmanager
def start_server(app):
    """Yield the page's URL."""
    server = make_server("127.0.0.1", 0, app, threaded=True)
    Thread(target=server.serve_forever, args=[0.02]).start()
    try:
        yield f"http://127.0.0.1:{server.port}/secret/"
    finally:
        server.shutdown()


def create_review_app(output_directory, models=None):
    return create_app(
        Run(output_directory), models or stored.make_fake_segmenter().models, "secret"
    )


@pytest.fixture(scope="module")
def shared_server():
    """Its `app` can be replaced. With one URL, the browser loads the page's files only once."""
    server = SimpleNamespace(app=None)
    with start_server(lambda *arguments: server.app(*arguments)) as server.url:
        yield server


@pytest.fixture
def open_review(page, shared_server):
    def open_page(output_directory, models=None):
        shared_server.app = create_review_app(output_directory, models)
        page.open(shared_server.url)

    yield open_page
    assert [entry for entry in page.get_log("browser") if entry["source"] != "network"] == []


@pytest.fixture
def run(page, open_review, tmp_path):
    """The clip of `stored.shapes`, open in the page. Its list has the tracks 3, 2 and 1."""
    output_directory = stored.make_folder(tmp_path)
    open_review(output_directory)
    return Run(output_directory)


def press_for_status(page, keys, expected):
    page.press(keys)
    page.wait_for_text("#status", expected)


def answer_dialog(page, key, answer):
    page.press(key)
    page.wait_for_text("dialog[open]", "Class of")
    page.press(answer, Keys.ENTER)


def list_keys(page, selector):
    script = "[...document.querySelectorAll(arguments[0])].map((row) => row.dataset.key)"
    return page.evaluate(script, selector)


def read_accepted(run):
    return {track.id: track.accepted for track in run.tracks(CLIP)}


def test_a_whole_review_from_the_keyboard(page, run):
    assert page.get_text("#tracks [data-key='1'] b") == '<ring> & "co" #1'
    press_for_status(page, Keys.DOWN + "a", "Accepted track 2")
    page.wait_for_text("#tracks .current", "#1")  # the next one, not the top of the list
    press_for_status(page, Keys.UP + "a", "track 2 as unchecked")
    press_for_status(page, "d", "Dropped track 2")
    press_for_status(page, "u", "Undone: Dropped")
    page.wait_for_text("#tracks .current", "#2")
    press_for_status(page, Keys.HOME + Keys.RIGHT * 3 + "s", "frame 3, track 2 is now track 4")
    answer_dialog(page, "r", "<b>hoop")
    page.wait_for_text("#tracks .current", "<b>hoop #4")
    press_for_status(page, "m", "Click the mask")
    page.press(Keys.LEFT)
    page.wait_for_frame(2)
    page.click_frame(IN_TRACK_2)
    page.wait_for_text("#status", "Merged track 4 into track 2")
    press_for_status(page, "x" + Keys.LEFT + Keys.ENTER, "Removed frames 1 to 2 from track 2")
    page.wait_for_text("#badges", "#2 has no mask on this frame")
    assert (stored.index_masks(run, CLIP) == 2).any((1, 2)).tolist() == [1, 0, 0, 1, 1, 1]
    press_for_status(page, "j", "#2: low score")
    assert "gap after frame 0" in page.get_text("#tracks .current")
    press_for_status(page, "uu", "Undone: Merged")
    page.wait_for_text("#tracks .current", "#4")
    press_for_status(page, "y", "Merged track 4")
    page.wait_for_text("#tracks .current", "#2")
    page.press(Keys.RIGHT)
    page.wait_until("state.status === null")
    assert (stored.index_masks(run, CLIP) == [stored.shapes(n) for n in range(6)]).all()
    page.press("aaaa")  # one too many
    page.wait_for_text("#status", "Select a track first")
    assert "All of this clip is checked" in page.get_text("#progress")
    page.press("na")
    page.wait_for_text("#progress", "All is checked")
    assert read_accepted(run) == {1: True, 2: True, 3: True}


def test_playback_shows_every_frame_with_its_own_masks(page, run):
    page.run_script(
        """const { effect } = await import("./vendor/index.js");
        const context = document.getElementById("canvas").getContext("2d");
        const read = (point) => [...context.getImageData(...toStagePoint(point), 1, 1).data];
        window.samples = [];
        state.frame = 0;
        effect(() => void (state.shown && queueMicrotask(() => {
            const [background, object] = arguments[0].map(read);
            samples.push([state.shown.index, background[0], String(background) !== String(object)]);
        })));""",
        [BACKGROUND, IN_TRACK_3],
    )
    page.wait_for_frame(0)
    page.run_script("samples.splice(0, samples.length - 1)")
    page.press(" ")
    page.wait_until("state.frame === 5 && state.playUntil === null")
    samples = [(n, round(grey / 30), has_mask) for n, grey, has_mask in page.evaluate("samples")]
    assert samples == [(n, n, n not in (2, 3)) for n in range(6)]
    page.run_script("samples.length = 0")
    page.press(">> ")
    page.wait_until("samples.length > 1 && state.playUntil === null")
    assert [sample[0] for sample in page.evaluate("samples")] == [0, 4, 5]

    page.run_script(
        """samples.length = 0;
        const hold = (key) => document.body.dispatchEvent(
            new KeyboardEvent("keydown", { key, repeat: true, bubbles: true }));
        while (state.shown.index > 0) {
            for (const key of ["ArrowLeft", "ArrowLeft", "d"]) hold(key);
            await new Promise((resolve) => setTimeout(resolve));
        }"""
    )
    assert [sample[0] for sample in page.evaluate("samples")] == [4, 3, 2, 1, 0]
    assert len(run.tracks(CLIP)) == 3


def test_view_controls(page, run):
    page.click_frame(IN_TRACK_2)
    page.wait_for_text("#tracks .current", "#2")
    grey = page.get_color(BACKGROUND)
    assert page.get_color(IN_TRACK_2) != grey == page.get_color((62, 60))  # the ring's hole
    page.press("l")
    assert page.get_color(IN_TRACK_2) == grey
    page.press("lh")
    assert page.get_color(IN_TRACK_2) == grey and "hidden" in page.get_text("#badges")

    page.press("hc++")
    center = page.evaluate("state.stageSize.map((side) => side / 2)")
    assert page.evaluate("toStagePoint([170.5, 96])") == pytest.approx(center, abs=8)
    page.drag_frame([(170, 96), (180, 101)])
    assert page.evaluate("toStagePoint([160.5, 91])") == pytest.approx(center, abs=8)
    assert page.evaluate("[state.isFollowing, state.selectedKey]") == [False, "2"]

    page.press("0")
    page.set_viewport(683, 768)
    page.wait_until("state.stageSize[0] === 683 && state.stageSize[1] >= 384")
    page.set_viewport(1366, 768)
    page.find("#sort option:last-child").click()
    assert list_keys(page, "#tracks li") == ["1", "2", "3"]
    page.press("/", "GAP")
    assert list_keys(page, "#tracks li") == ["3"]
    page.press(Keys.ESCAPE, "/", "#1", Keys.ENTER)
    page.wait_for_text("#tracks .current", "#1")
    page.wait_until("document.querySelector('track-thumbnail').paint()")


def test_outlines_and_captions_of_random_masks(page, run):
    random = np.random.default_rng(0)
    masks = [random.random((7, 9)) < density for density in np.linspace(0.1, 1, 40)]
    anchors = (random.random((200, 2)) * (600, 400)).tolist()
    filled, hit, captions = page.run_script(
        """const { containsPixel, getMaskPath } = await import("./media/outlines.js");
        const { placeCaptions } = await import("./stage/captions.js");
        const context = new OffscreenCanvas(9, 7).getContext("2d");
        const points = Array.from({ length: 63 }, (_, n) => [n % 9 + 0.5, (n - n % 9) / 9 + 0.5]);
        const test = (contains) => arguments[0].map((mask) => points.map((p) => contains(mask, p)));
        return [
            test((mask, point) => context.isPointInPath(getMaskPath(mask, 7), ...point, "evenodd")),
            test((mask, point) => containsPixel(mask, point, 7)),
            placeCaptions(arguments[1].map((anchor) => ({ anchor, width: 30 })), [600, 400]),
        ];""",
        [{"runs": encode_array(mask).runs.tolist()} for mask in masks],
        anchors,
    )
    assert filled == hit == [mask.ravel().tolist() for mask in masks]
    assert len(captions) > 100 and captions[0]["anchor"] == pytest.approx(anchors[0])
    pairs = combinations(captions, 2)
    assert all(abs(a["x"] - b["x"]) >= 30 or abs(a["y"] - b["y"]) >= 15 for a, b in pairs)


def test_space_and_a_double_click_drop_nothing_more(page, run):
    ActionChains(page, duration=0).double_click(page.find("[data-command=drop]")).perform()
    page.wait_for_text("#status", "Dropped track 3")
    page.run_script("document.querySelector('[data-command=drop]').focus()")
    press_for_status(page, "  " + Keys.ENTER + "a", "Accepted track 2")
    assert read_accepted(run) == {1: False, 2: True}


def test_the_grid_decides_many_tracks_and_promotes_a_candidate(page, open_review, tmp_path):
    tracklets = [make_tracklet(n, (0, n / 5), (0.3, n / 5), logit=4 - n) for n in (1, 2, 3)]
    tracklets.append(make_tracklet(4, (0, 0.8), (0.3, 0.8), logit=-1.5, color=BLUE))
    frames = [Frame(n, n / FRAME_RATE, np.zeros((*SIZE_WH[::-1], 3), np.uint8)) for n in range(4)]
    source = Source(footage.save(tmp_path / "clip.mp4", frames))
    metadata = ClipMetadata(CLIP, str(source.path), FRAME_RATE, ["cat"], {"video": source.digest()})
    (path := OutputDirectory(tmp_path).store(CLIP)).parent.mkdir()
    with TrackStore.create(path, metadata, source) as store:
        writer = WholeClipWriter(store, RenderOptions())
        writer.add_frames(make_frames(tracklets))
        writer.finish()
        store.finish([], RejectionStats(), 4)
    open_review(tmp_path)
    page.press("gt")
    page.wait_until("state.candidates.length")
    page.find("#minCandidateScore").send_keys(Keys.END)
    assert list_keys(page, ".cards li") == ["1", "2", "3"]
    page.find("#minCandidateScore").send_keys(Keys.HOME)
    page.find(".cards .candidate").click()
    press_for_status(page, "a", "Added track 4")
    page.find(".cards [data-key='1']").click()
    last = page.find(".cards [data-key='3']")
    ActionChains(page, duration=0).key_down(Keys.SHIFT).click(last).key_up(Keys.SHIFT).perform()
    press_for_status(page, "a", "Accepted tracks 1, 2, 3")
    assert read_accepted(Run(tmp_path)) == {1: True, 2: True, 3: True, 4: False}


def test_the_brush_keeps_its_marks_and_warns_before_covering(page, run):
    press_for_status(page, Keys.DOWN + "a", "Accepted track 2")
    page.press(Keys.HOME, "b")
    page.wait_for_frame(0)
    page.click_frame(BACKGROUND)
    page.press("z", modifier=Keys.CONTROL)  # removes that mark, and not the acceptance
    page.press("]" * 9)
    page.drag_frame([(90, 60), (170, 50), (170, 120)])
    page.wait_for_text("#status", "It goes behind")
    assert len(set(page.get_color(IN_TRACK_3))) > 1  # other masks stay visible
    page.press(Keys.RIGHT)
    page.wait_for_frame(1)
    page.click_frame(BACKGROUND)
    page.wait_for_text("#status", "Your marks are on frame 0")
    page.wait_for_frame(0)
    page.press("e")
    page.click_frame((30, 60))
    press_for_status(page, "t" + Keys.ENTER, "Press Enter again")
    assert "takes" in page.get_text("#status") and "of #2" in page.get_text("#status")
    assert (stored.index_masks(run, CLIP)[0] == stored.shapes(0)).all()
    press_for_status(page, Keys.ENTER, "Took pixels from track 2 on frame 0")
    first, *others = stored.index_masks(run, CLIP)
    assert [first[y, x] for x, y in ((120, 56), (170, 50), (30, 60), BACKGROUND)] == [1, 1, 0, 0]
    assert (np.array(others) == [stored.shapes(n) for n in range(1, 6)]).all()


def test_the_tab_survives_a_reload_and_a_restart(page, run, shared_server, tmp_path, monkeypatch):
    press_for_status(page, "dna", "the clip is checked")
    page.press("p", Keys.DOWN, Keys.END)
    page.wait_until("location.hash === '#clip=a+%26+b&track=1&frame=5'")
    page.refresh()
    page.wait_for_frame(5)
    page.wait_for_text("#tracks .current", "#1")
    press_for_status(page, "u", "Undone: Dropped track 3")
    page.find("[data-panel=history]:is(button)").click()
    assert page.get_text("#history .undone") == "Dropped track 3."

    with monkeypatch.context() as patch:
        patch.setattr(ClipSession, "describe_clip", lambda _: (tmp_path / "absent").stat())
        press_for_status(page, "a", "Accepted track 3. That is saved")
    shared_server.app = create_app(run, stored.make_fake_segmenter().models, "restarted")
    press_for_status(page, "d", "may or may not be saved")
    frame, new_url = page.evaluate("state.frame"), shared_server.url.replace("secret", "restarted")
    page.find("#disconnected input").send_keys(new_url, Keys.ENTER)
    page.wait_for_text("#tracks [data-key='3']", "✓ gap #3")
    page.wait_for_text("#tracks .current", "#2")
    page.wait_for_frame(frame)
    assert page.current_url.startswith(new_url)


def test_a_propagation_is_cancelled_and_then_saved(
    page, open_review, models, tmp_path, monkeypatch
):
    frames, truth = footage.cat_walk(range(150, 182, 8))
    video = footage.save(tmp_path / "walk.mp4", frames)
    stored.write_clip(tmp_path, "walk", video, [0 * mask for mask in truth], classes=["cat"])
    may_continue, report_progress = Event(), Propagation.report_progress

    def report_and_block(propagation, done, total):
        report_progress(propagation, done, total)
        while done and not (propagation.is_cancelled or may_continue.wait(0.01)):
            pass

    monkeypatch.setattr(Propagation, "report_progress", report_and_block)
    open_review(tmp_path, models)
    answer_dialog(page, "o", "cat")
    page.wait_for_text("#status", "Drag a box")
    page.drag_frame([(36, 144), (264, 144)])  # has no height
    page.wait_until("state.draft.steps[0].box[2] > 220")
    page.drag_frame([(36, 68), (264, 220)])
    try:
        press_for_status(page, Keys.ENTER, "Propagating: 1 ")
        press_for_status(page, Keys.ESCAPE, "Cancelled")
    finally:
        may_continue.set()
    assert Run(tmp_path).tracks() == []
    page.wait_until("!state.progress")
    press_for_status(
        page, Keys.RIGHT * 2 + "2" + Keys.ENTER, "Added track 1, cat, on frames 0 to 2"
    )
    masks = stored.index_masks(Run(tmp_path)) == 1
    assert min(map(footage.iou, masks[:3], truth[:3], strict=True)) > 0.9 and not masks[3].any()

    page.wait_until("!state.draft")
    page.press("f")
    page.click_frame((245, 144), Keys.SHIFT)
    page.wait_until("state.draft.preview?.mask")
    trimmed_area = sum(page.evaluate("state.draft.preview.mask.runs")[1::2])
    assert 0.3 * masks[0].sum() < trimmed_area < masks[0].sum()
    page.press(Keys.ESCAPE)
