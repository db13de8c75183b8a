import subprocess
import sys
from pathlib import Path

import footage
import pytest
from hypothesis import settings

from ovseg_cli.core.settings import Settings
from ovseg_cli.detection.queries import Wanted
from ovseg_cli.models.device import choose_device
from ovseg_cli.models.folder import ModelFolder
from ovseg_cli.models.manifest import GRAPHS
from ovseg_cli.pipeline.segmenter import Segmenter

pytest_plugins = ["tiers"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def models():
    folder = ModelFolder(choose_device("cpu"))
    for name in GRAPHS:
        folder.verify(name)
    return folder


@pytest.fixture(scope="session")
def new_segmenter(models):
    """Takes classes, or a `Wanted`, and then `Settings`' fields. The models load once."""
    first = Segmenter("cat", models=models)

    def make(wanted=("cat", "cup", "bicycle"), **settings):
        wanted = wanted if isinstance(wanted, Wanted) else Wanted.gather(wanted)
        return first.asking(wanted, Settings(**settings))

    return make


@pytest.fixture(scope="session")
def ovseg(models):
    """Run the real command. With `fails`, expect one line of error that holds that text."""

    def run(*arguments, fails=None):
        command = [sys.executable, "-m", "ovseg_cli", *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, encoding="utf-8")
        assert "Traceback" not in result.stderr
        if fails is None:
            assert result.returncode == 0, result.stderr
        else:
            assert result.returncode == 1
            [line] = result.stderr.splitlines()
            assert line.startswith("Error: ") and fails in line
        return result.stdout

    return run


@pytest.fixture(scope="session")
def cat_clip(tmp_path_factory):
    frames, _ = footage.cat_walk(range(150, 230, 8))
    return footage.save(tmp_path_factory.mktemp("clips") / "walk.mp4", frames)


@pytest.fixture(scope="session")
def labelled(ovseg, cat_clip, tmp_path_factory):
    """The output folder of the cat clip. Tests that change it work on a copy."""
    out = tmp_path_factory.mktemp("labelled")
    ovseg("segment", cat_clip, "--classes", "bicycle,cat", "--out", out)
    return out


@pytest.fixture
def shared_data():
    if not (folder := ROOT.parent / "shared" / "data").is_dir():
        pytest.skip("the measuring data is not beside the checkout")
    return folder
