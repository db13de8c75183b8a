"""The `--tier` option, which sorts tests by their imports and fixtures."""

import os
import re

import pytest
from hypothesis import settings

TORCH_IMPORT = re.compile(r"^(import|from) (torch|transformers)\b", re.MULTILINE)
SLOW_FIXTURES = {"models", "page", "shared_data"}


def pytest_addoption(parser):
    parser.addoption(
        "--tier",
        choices=["quick", "core", "torch"],
        help="torch: modules that import torch. core: the others. quick: core without models.",
    )


def pytest_configure(config):
    if config.getoption("tier") == "quick":
        settings.register_profile("quick", settings.default, max_examples=10)
        settings.load_profile("quick")
    pin_worker_to_cores(config)


def pin_worker_to_cores(config):
    """Give each xdist worker its own cores. Its subprocesses and their thread pools follow."""
    if not hasattr(config, "workerinput") or not hasattr(os, "sched_setaffinity"):
        return
    index, count = int(config.workerinput["workerid"][2:]), config.workerinput["workercount"]
    if cores := sorted(os.sched_getaffinity(0))[index % count :: count]:
        os.sched_setaffinity(0, cores)
        os.environ["OMP_NUM_THREADS"] = str(len(cores))


def pytest_ignore_collect(collection_path, config):
    if (tier := config.getoption("tier")) and collection_path.match("test_*.py"):
        needs_torch = bool(TORCH_IMPORT.search(collection_path.read_text(encoding="utf-8")))
        return needs_torch != (tier == "torch") or None
    return None


def pytest_collection_modifyitems(config, items):
    if config.getoption("tier") == "quick":
        config.hook.pytest_deselected(items=list(filter(is_slow, items)))
        items[:] = [item for item in items if not is_slow(item)]


def is_slow(item):
    return bool(SLOW_FIXTURES & set(item.fixturenames) or item.get_closest_marker("slow"))


@pytest.fixture(scope="session", autouse=True)
def forbid_models_in_quick_tier(request, tmp_path_factory):
    """A test that loads a model without the `models` fixture fails instead of slowing the tier."""
    with pytest.MonkeyPatch.context() as patch:
        if request.config.getoption("tier") == "quick":
            empty_directory = str(tmp_path_factory.mktemp("no-models"))
            for name in ("OVSEG_MODELS", "XDG_CACHE_HOME", "HF_HUB_CACHE"):
                patch.setenv(name, empty_directory)
            patch.setenv("HF_HUB_OFFLINE", "1")
            patch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
            patch.setattr("huggingface_hub.constants.HF_HUB_CACHE", empty_directory)
        yield
