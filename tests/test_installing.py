"""The documented installations: outside the checkout, without extras and without torch."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from conftest import ROOT
from uv import find_uv_bin

from ovseg_cli.models.device import Device
from ovseg_cli.models.folder import ModelFolder

PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()


def run_command(*command, cwd, expected_status=0, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment |= {name: str(value) for name, value in variables.items()}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == expected_status, result.stderr
    return result


def install_tool(requirement, directory):
    """Returns the `ovseg` executable."""
    command = [find_uv_bin(), "tool", "install", "--python", PYTHON_VERSION, requirement]
    run_command(*command, cwd=directory, UV_TOOL_DIR="tools", UV_TOOL_BIN_DIR="bin")
    return directory / "bin" / "ovseg"


@pytest.fixture(scope="module")
def repository(models, tmp_path_factory):
    """A git repository with the working tree's files."""
    source = tmp_path_factory.mktemp("source")
    listing = run_command("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).stdout
    for name in listing.splitlines():
        if (ROOT / name).is_file():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, source / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy"]):
        run_command(*git, *step, cwd=source)
    return source


@pytest.fixture(scope="module")
def wheel_executable(repository, tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    run_command(find_uv_bin(), "build", "--out-dir", directory, cwd=repository)
    [wheel] = directory.glob("*.whl")
    return install_tool(wheel, directory)


@pytest.fixture
def git_executable(repository, tmp_path):
    return install_tool(f"git+{repository.as_uri()}", tmp_path)


def assert_example_is_segmented(executable, directory):
    job = ["segment", ROOT / "examples/cat-and-coffee.mp4", "--classes", "cat,cup"]
    run_command(executable, *job, cwd=directory)
    tracks = json.loads((directory / "ovseg-out/ytvis.json").read_bytes())["annotations"]
    assert {track["category_id"] for track in tracks} == {1, 2}


def test_wheel_segments_the_example(wheel_executable, tmp_path):
    assert_example_is_segmented(wheel_executable, tmp_path)


def test_git_url_segments_the_example(git_executable, tmp_path):
    assert_example_is_segmented(git_executable, tmp_path)


def test_wheel_installs_no_extra(wheel_executable, tmp_path):
    environment = wheel_executable.resolve().parents[1]
    command = [find_uv_bin(), "pip", "list", "--format=json", "--python", environment]
    packages = json.loads(run_command(*command, cwd=tmp_path).stdout)
    installed = {package["name"] for package in packages}
    assert not installed & {"torch", "transformers", "sympy"}
    assert len(installed & {"onnxruntime", "onnxruntime-gpu"}) == 1
    result = run_command(wheel_executable, "eval", "a", "b", cwd=tmp_path, expected_status=1)
    assert "`eval` extra" in result.stderr


def test_cuda_models_are_prepared_without_a_gpu_or_torch(models, wheel_executable, tmp_path):
    job = ["models", "--prepare", "--device", "cuda", "--models", tmp_path]
    table = run_command(wheel_executable, *job, cwd=tmp_path, CUDA_VISIBLE_DEVICES="").stdout
    assert table.count("fp16") == 3 and table.count("ready") == 6
    cuda_models = ModelFolder(Device(cuda=True, threads=1), tmp_path)
    session = models.device.open(cuda_models.model_path("masker_light_encoder"))
    feature_maps = session.run(None, {"image": np.full((224, 224, 3), 99, np.uint8)})
    assert all(np.isfinite(values).all() and values.any() for values in feature_maps)
    shutil.rmtree(tmp_path)  # 500 MB
