"""`ovseg review` in headless Chromium."""

import shutil
import subprocess
import sys
from contextlib import contextmanager

from selenium import webdriver
from selenium.common import TimeoutException
from selenium.webdriver.support.wait import WebDriverWait

TIMEOUT_SECONDS = 60
# The page's own modules, for scripts that read its state.
IMPORTS = """
    const { state } = await import("./state.js");
    const { toStagePoint } = await import("./stage/viewport.js");"""


@contextmanager
def run_review_command(output_directory):
    """Yield the page's URL."""
    command = [sys.executable, "-m", "ovseg_cli", "review", output_directory, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()


class Page(webdriver.Chrome):
    def __init__(self):
        options = webdriver.ChromeOptions()
        for flag in ("headless=new", "no-sandbox", "disable-dev-shm-usage", "disable-gpu"):
            options.add_argument(f"--{flag}")
        options.add_argument("--disable-background-networking")
        options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
        super().__init__(options, webdriver.ChromeService(shutil.which("chromedriver")))
        self.set_script_timeout(TIMEOUT_SECONDS)
        self.set_viewport(1366, 768)

    def set_viewport(self, width, height):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def open(self, url):
        self.get(url)
        self.wait_until("state.shown")

    def find(self, selector):
        return self.find_element("css selector", selector)

    def run_script(self, body, *arguments):
        """`body` may await, and use `state` and `arguments`."""
        return self.execute_script(f"return (async () => {{ {IMPORTS} {body} }})()", *arguments)

    def evaluate(self, expression, *arguments):
        return self.run_script(f"return {expression}", *arguments)

    def get_text(self, selector):
        script = "return document.querySelector(arguments[0])?.textContent ?? ''"
        return " ".join(self.execute_script(script, selector).split())

    def wait_until(self, expression):
        self._wait(lambda: self.evaluate(f"Boolean({expression})"), expression)

    def wait_for_text(self, selector, text):
        self._wait(lambda: text in self.get_text(selector), f"{text!r} in {selector}")

    def wait_for_frame(self, index):
        self.wait_until(f"state.shown?.index === {index} && state.frame === {index}")

    def press(self, *keys, modifier=None):
        with self._hold(modifier) as actions:
            actions.send_keys(*keys)

    def click_frame(self, point, modifier=None):
        """`point` is in frame pixels."""
        self.drag_frame([point], modifier)

    def drag_frame(self, points, modifier=None):
        """Press at the first of `points`, which are in frame pixels, and release at the last."""
        first, *others = self.evaluate(
            """arguments[0].map(toStagePoint).map(([x, y]) => {
                const { left, top } = document.getElementById("canvas").getBoundingClientRect();
                return [Math.round(left + x), Math.round(top + y)];
            })""",
            points,
        )
        with self._hold(modifier) as actions:
            pointer = actions.w3c_actions.pointer_action
            pointer.move_to_location(*first).pointer_down()
            for point in others:
                pointer.move_to_location(*point)
            pointer.pointer_up()
            for _ in range(len(points) + 2):  # the modifier is released after the pointer
                actions.w3c_actions.key_action.pause()

    def get_color(self, point):
        """Return the RGB that the stage shows at `point`, in frame pixels."""
        context = "document.getElementById('canvas').getContext('2d')"
        pixel = f"{context}.getImageData(...toStagePoint(arguments[0]), 1, 1).data"
        return self.evaluate(f"[...{pixel}].slice(0, 3)", point)

    @contextmanager
    def _hold(self, modifier):
        actions = webdriver.ActionChains(self, duration=0)
        if modifier:
            actions.key_down(modifier)
        yield actions
        if modifier:
            actions.key_up(modifier)
        actions.perform()

    def _wait(self, condition, description):
        try:
            WebDriverWait(self, TIMEOUT_SECONDS, 0.03).until(lambda _: condition())
        except TimeoutException:
            context = f"status: {self.get_text('#status')!r}; log: {self.get_log('browser')}"
            raise AssertionError(f"timed out on {description}; {context}") from None
