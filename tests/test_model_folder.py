import os
import shutil
import subprocess
import sys
import time
from unittest.mock import Mock

import numpy as np
import pytest

from ovseg_cli.detection.taxonomy import load_background_vocabulary
from ovseg_cli.models import embedding_cache
from ovseg_cli.models.device import choose_device
from ovseg_cli.models.embedding_cache import embed_names
from ovseg_cli.models.folder import TOKENIZER_FILES, ModelFolder
from ovseg_cli.models.manifest import GRAPHS


def copy_of(models, path, without=()):
    folder = ModelFolder(models.device, path)
    path.mkdir(exist_ok=True)
    for name in GRAPHS.keys() - set(without):
        folder.model_path(name).symlink_to(models.model_path(name))
    for checksum_path in models.path.glob("*.crc32"):
        shutil.copy(checksum_path, path)
    for name in TOKENIZER_FILES:
        shutil.copy(models.path / name, path)
    return folder


def start_preparing(folder):
    command = ["models", "--prepare", "--device", "cpu", "--models", folder.path]
    return subprocess.Popen(
        [sys.executable, "-m", "ovseg_cli", *command], stdout=subprocess.DEVNULL
    )


def test_a_killed_first_run_and_two_at_once_leave_a_whole_folder(models, tmp_path):
    folder = copy_of(models, tmp_path, without=["masker_encoder"])
    embed_names(models, list(load_background_vocabulary()))  # once, and not in each process
    shutil.copy(models.path / embedding_cache.FILE_NAME, tmp_path)
    victim = start_preparing(folder)
    while not list(tmp_path.glob(".ovseg-partial-*")):
        assert victim.poll() is None
        time.sleep(0.001)
    victim.kill()
    victim.wait()
    assert not folder.is_ready("masker_encoder")

    racers = [start_preparing(folder) for _ in range(2)]
    assert [racer.wait() for racer in racers] == [0, 0]
    assert not list(tmp_path.glob(".ovseg-partial-*"))
    image = {"image": np.random.default_rng(0).integers(0, 255, (224, 224, 3), np.uint8)}
    ours, known = (each.open("masker_encoder").run(None, image)[0] for each in (folder, models))
    np.testing.assert_array_equal(ours, known)


def test_a_prepared_folder_works_offline_and_an_empty_one_says_how(
    ovseg, models, cat_clip, tmp_path, monkeypatch
):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "empty-hub"))
    monkeypatch.delenv("HF_HUB_CACHE", raising=False)
    folder = copy_of(models, tmp_path / "ready")
    job = [
        "segment",
        cat_clip,
        "--classes",
        "tabby cat",
        "--device",
        "cpu",
        "--out",
        tmp_path / "out",
    ]
    assert "tabby cat" in ovseg(*job, "--models", folder.path)

    assert "not prepared" in ovseg("models", "--models", tmp_path / "bare")
    command = [
        sys.executable,
        "-m",
        "ovseg_cli",
        "models",
        "--prepare",
        "--models",
        tmp_path / "bare",
    ]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ)
    assert result.returncode == 1
    assert "Error: cannot download google/owlvit-base-patch32" in result.stderr


def test_each_name_is_encoded_once(models, tmp_path, monkeypatch):
    folder = copy_of(models, tmp_path)
    first = embed_names(folder, ["dog", "fire_engine"])
    monkeypatch.setattr(embedding_cache, "TextEncoder", Mock(side_effect=RuntimeError("loaded")))
    again = embed_names(folder, ["Fire Engine", "dog"])
    np.testing.assert_array_equal(first, again[::-1])
    with pytest.raises(RuntimeError, match="loaded"):
        embed_names(folder, ["dog", "zebra"])


def test_the_memory_is_kept_by_prompt(models, tmp_path, monkeypatch):
    folder = copy_of(models, tmp_path)
    first = embed_names(folder, ["dog"])
    monkeypatch.setattr(embedding_cache, "prompt_for", lambda name: f"a sketch of a {name}")
    assert not np.allclose(first, embed_names(folder, ["dog"]), atol=1e-3)


def test_asking_for_cuda_without_it_says_why(ovseg):
    if choose_device().cuda:
        pytest.skip("CUDA works here")
    ovseg("models", "--device", "cuda", fails="cannot use CUDA: ")
