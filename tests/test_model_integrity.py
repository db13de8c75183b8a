"""Damaged files in a model directory. Each test works on copies."""

import os
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from ovseg_cli.models.aggregator import Aggregator
from ovseg_cli.models.embedding_cache import FILE_NAME, embed_names
from ovseg_cli.models.folder import ModelFolder
from ovseg_cli.models.manifest import BUNDLED_AGGREGATOR
from ovseg_cli.models.text_encoder import TextEncoder

MODEL = "masker_decoder"  # the quickest to prepare


@pytest.fixture
def model_copy(models, tmp_path):
    """Large models are symbolic links, which no test writes through."""
    copy = ModelFolder(models.device, tmp_path / "models")
    copy.path.mkdir()
    for path in models.path.glob("[!.]*"):
        if path.suffix == ".onnx" and path != models.model_path(MODEL):
            if not path.name.startswith("aggregator"):
                (copy.path / path.name).symlink_to(path)
        elif path.suffix != ".sqlite-journal":
            shutil.copy(path, copy.path)
    return copy


def damage_file(path):
    """Zero some weights, keeping the size and the time. Returns the original bytes."""
    assert not path.is_symlink()
    content, status = path.read_bytes(), path.stat()
    middle = len(content) // 2
    path.write_bytes(content[:middle] + bytes(64) + content[middle + 64 :])
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    return content


def remove_checksums(model_copy):
    """The directory is then as ovseg 0.2.0 prepared it."""
    for path in model_copy.path.glob("*.crc32"):
        path.unlink()


def segment_offline(model_copy, clip, tmp_path):
    # A user namespace takes away root's permission to write to read-only files.
    prefix = ["unshare", "--user"] if os.geteuid() == 0 else []
    command = [*prefix, sys.executable, "-m", "ovseg_cli", "segment", clip, "--device", "cpu"]
    options = ["--classes", "tabby cat", "--models", model_copy.path, "--out", tmp_path / "out"]
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    return subprocess.run([*command, *options], env=environment, capture_output=True, text=True)


def test_damaged_model_is_reported_and_prepared_again(ovseg, model_copy, caplog):
    path = model_copy.model_path(MODEL)
    damage_file(path)
    damaged = path.read_bytes()
    table = ovseg("models", "--models", model_copy.path, "--device", "cpu")
    assert re.findall(r"(\w+) .* damaged ", table) == [MODEL]
    model_copy.open(MODEL)
    assert path.read_bytes() != damaged and not model_copy.is_damaged(MODEL)
    assert f"{path} was damaged" in caplog.text


def test_damaged_model_without_a_checksum_is_rebuilt_from_the_hub_cache(model_copy):
    remove_checksums(model_copy)
    damage_file(path := model_copy.model_path(MODEL))
    damaged = path.read_bytes()
    model_copy.open(MODEL)
    assert path.read_bytes() != damaged
    inode = path.stat().st_ino
    model_copy.open(MODEL)
    assert path.stat().st_ino == inode


def test_damaged_model_is_an_error_offline(model_copy, cat_clip, tmp_path):
    damage_file(path := model_copy.model_path(MODEL))
    result = segment_offline(model_copy, cat_clip, tmp_path)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert f"{path} is damaged" in result.stderr.splitlines()[-1]
    assert not list(tmp_path.glob("out/tracks/*.sqlite"))


@pytest.mark.parametrize("is_read_only", [False, True])
def test_directory_without_checksums_works_offline(model_copy, cat_clip, tmp_path, is_read_only):
    remove_checksums(model_copy)
    if is_read_only:
        for path in [model_copy.path, *model_copy.path.iterdir()]:
            if not path.is_symlink():
                path.chmod(0o555)
    result = segment_offline(model_copy, cat_clip, tmp_path)
    assert result.returncode == 0 and "tabby cat" in result.stdout, result.stderr
    assert bool(list(model_copy.path.glob("*.crc32"))) != is_read_only
    model_copy.path.chmod(0o755)


def test_damaged_aggregator_stage_is_extracted_again(model_copy):
    image = np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)
    expected = Aggregator(BUNDLED_AGGREGATOR, model_copy).run_stage("encode", {"frame": image})
    [path] = model_copy.path.glob("aggregator-*-encode.onnx")
    original = damage_file(path)
    actual = Aggregator(BUNDLED_AGGREGATOR, model_copy).run_stage("encode", {"frame": image})
    np.testing.assert_equal(actual, expected)
    assert path.read_bytes() == original


def test_truncated_tokenizer_file_is_fetched_again(model_copy):
    expected = TextEncoder(model_copy).tokenize("a photo of a giraffe")
    path = model_copy.path / "merges.txt"
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:100]))
    assert TextEncoder(model_copy).tokenize("a photo of a giraffe") == expected


def test_damaged_embeddings_are_encoded_again(model_copy):
    path = model_copy.path / FILE_NAME
    path.write_bytes(b"not a database" * 100)
    expected = embed_names(model_copy, ["dog"])
    with closing(sqlite3.connect(path)) as cache, cache:
        damaged = bytes(512) + expected.tobytes()[512:]
        assert cache.execute("UPDATE embeddings SET vector = ?", [damaged]).rowcount == 1
    np.testing.assert_array_equal(embed_names(model_copy, ["dog"]), expected)
