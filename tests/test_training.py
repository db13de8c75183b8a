import json
import shutil
import subprocess
import sys
from copy import deepcopy
from dataclasses import fields, replace
from itertools import islice

import cv2
import footage
import numpy as np
import pytest
import torch
from pycocotools import mask as coco

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.masks import SoftMask
from ovseg_cli.models.aggregator import Aggregator as Runtime
from ovseg_cli.models.manifest import BUNDLED_AGGREGATOR, BUNDLED_TRAINABLE, WEIGHTS
from ovseg_cli.tracking.crop_propagation import CropPropagator
from ovseg_cli.tracking.propagation import PropagationSeed
from ovseg_cli.tracking.working_frame import WorkingFrame
from ovseg_cli.training import fit, teacher
from ovseg_cli.training.export import export
from ovseg_cli.training.network.aggregator import VERSION_2_LAYERS
from ovseg_cli.training.network.motion import make_keyframe_windows
from ovseg_cli.training.network.parts import Parts
from ovseg_cli.training.network.rivals import find_rivals
from ovseg_cli.training.pack import Pack
from ovseg_cli.training.pack_reader import PackReader
from ovseg_cli.training.recipe import Recipe, read_configuration
from ovseg_cli.training.run import TrainingRun
from ovseg_cli.training.trainable import create_network, load_network, save_network
from ovseg_cli.training.trainer import Trainer

TINY = Recipe(steps=4, clips=1, frames=3, width=128, height=96)
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def packed(ovseg, tmp_path_factory):
    """A run's folder with a pack of two stills and a clip, and the arguments that made it."""
    folder = tmp_path_factory.mktemp("training")
    frames, masks = footage.cat_walk([150, 160, 170, 180])
    (folder / "images").mkdir()
    for number in (0, 1):
        cv2.imwrite(str(folder / f"images/{number}.jpg"), frames[number].image[..., ::-1])
    shape = coco.encode(np.asfortranarray(masks[0], np.uint8))
    shapes = [shape | {"counts": shape["counts"].decode()}, [[80, 70, 240, 70, 240, 220, 80, 220]]]
    document = {
        "categories": [{"id": 1, "name": "cat"}],
        "images": [{"id": n, "file_name": f"{n}.jpg", "width": 512, "height": 288} for n in (0, 1)],
        "annotations": [
            {"image_id": n, "category_id": 1, "segmentation": s} for n, s in enumerate(shapes)
        ],
    }
    (folder / "coco.json").write_text(json.dumps(document))
    clip = footage.save(folder / "clip.mp4", frames)
    arguments = [clip, "--classes", "cat", "--coco", folder / "coco.json", "--out", folder / "run"]
    ovseg("train", *arguments, "--pack-only")
    return folder / "run", arguments


def test_the_slow_path_labels_clips_into_the_pack(packed):
    pack = Pack.load(packed[0] / "pack")
    assert [(item.frames, item.labels) for item in pack.items] == [
        (1, ["cat"]),
        (1, ["cat"]),
        (2, ["cat"]),
    ]
    truth = footage.cat_walk([150, 170])[1]
    assert min(map(footage.iou, pack.read_masks(pack.items[2]) == 1, truth, strict=True)) > 0.9
    assert all(np.dot(*pack.vectors(item, 1)) > 0 for item in pack.items)


def test_the_teacher_carries_first_masks_on(packed, tmp_path):
    pack = Pack.load(shutil.copytree(packed[0] / "pack", tmp_path / "pack"))
    clip = pack.items[2]
    pack.write_masks(clip, pack.read_masks(clip)[:1])
    with pytest.raises(OvsegError, match="first frame only"):
        PackReader(pack)
    teacher.label_clip(pack, clip)
    assert footage.iou(pack.read_masks(clip)[1] == 1, footage.cat_walk([170])[1][0]) > 0.9


@pytest.fixture
def start_run(packed, tmp_path, monkeypatch):
    """Start or resume a run on the CPU, validating on a few scenes after every step."""
    monkeypatch.setattr("ovseg_cli.training.run.CHECKPOINT_SECONDS", -1)
    monkeypatch.setattr("ovseg_cli.training.recipe.MIN_VALIDATION_INTERVAL", 1, raising=False)
    monkeypatch.setattr(fit, "VALIDATION_CLIPS", 2)
    monkeypatch.setattr(fit, "VALIDATION_FRAMES", 4)
    monkeypatch.setattr(fit, "select_device", lambda: CPU)
    # Tracing is slow, and has tests of its own.
    monkeypatch.setattr("ovseg_cli.training.run.export", save_network)

    def start(name, recipe=TINY):
        (tmp_path / name).mkdir(exist_ok=True)
        pack = Pack.load(packed[0] / "pack")
        return TrainingRun(tmp_path / name, pack, recipe, BUNDLED_TRAINABLE)

    return start


def assert_exported(run, expected_weights):
    for path in (run.weights_path, run.onnx_path):
        actual = load_network(path).state_dict()
        torch.testing.assert_close(actual, expected_weights, rtol=0, atol=0)


def test_a_trained_file_is_accepted_by_segment(ovseg, packed, cat_clip, labelled, tmp_path):
    run, arguments = packed
    recipe = "[recipe]\nclips = 1\nframes = 3\nwidth = 128\nheight = 96\n"
    (config := tmp_path / "tiny.toml").write_text(recipe)
    # Other starting weights, so that the export differs from the shipped one whichever step wins.
    network = load_network(BUNDLED_TRAINABLE)
    network.load_state_dict({name: 1.002 * tensor for name, tensor in network.state_dict().items()})
    save_network(network, start := tmp_path / "start.safetensors")
    table = ovseg("train", *arguments, "--config", config, "--steps", 2, "--start", start)
    assert "Validation IoU" in table and "Exported" in table
    job = ["segment", cat_clip, "--classes", "bicycle,cat", "--no-overlay", "--out", tmp_path]
    ovseg(*job, "--aggregator", run / "aggregator.onnx")
    ours, shipped = (
        json.loads((out / "ytvis.json").read_bytes())["annotations"][0]
        for out in (tmp_path, labelled)
    )
    assert ours["areas"] != shipped["areas"]
    assert ours["areas"] == pytest.approx(shipped["areas"], rel=0.1)
    ovseg("train", *arguments, "--small-pack", fails="packed from other data")


def test_a_resumed_run_equals_an_unbroken_one(start_run):
    next(start_run("broken").train())
    whole, resumed = start_run("whole"), start_run("broken")
    assert [len(list(run.train())) for run in (whole, resumed)] == [4, 3]
    last_weights = (run.trainer.network.state_dict() for run in (whole, resumed))
    torch.testing.assert_close(*last_weights, rtol=0, atol=0)
    assert_exported(resumed, load_network(whole.weights_path).state_dict())
    with pytest.raises(OvsegError, match="changed: seed"):
        start_run("broken", replace(TINY, seed=1))


def test_harmful_training_exports_the_starting_weights(start_run):
    run = start_run("run", replace(TINY, rate=0.05))
    list(run.train())
    assert_exported(run, load_network(BUNDLED_TRAINABLE).state_dict())


def test_the_best_step_is_exported_after_a_resume(start_run, monkeypatch):
    # Steps 0 to 3; then the best weights again on resuming, and step 4.
    ious = iter([0.5, 0.6, 0.8, 0.7, 0.8, 0.75])
    monkeypatch.setattr(fit, "evaluate_network", lambda network, batches: [0, next(ious), 0])
    run = start_run("run")
    weights = [deepcopy(run.trainer.network.state_dict()) for _ in islice(run.train(), 3)]
    resumed = start_run("run")
    list(resumed.train())
    assert resumed.best.step == 2
    assert_exported(resumed, weights[1])


def test_a_checkpoint_of_version_1_resumes_with_its_weights(start_run, tmp_path):
    """It has no best weights, fewer layers, and the digest of other bundled weights."""
    recipe = replace(TINY, rate=0.05)
    list(islice(start_run("run", recipe).train(), 3))
    saved = torch.load(path := tmp_path / "run" / "checkpoint.pt")
    weights = saved["learner"]["network"]
    weights = {name: weights[name] for name in weights if not name.startswith(VERSION_2_LAYERS)}
    trainer = saved["learner"] | {"network": weights, "optimiser": {"adam": {}, "momenta": []}}
    torch.save({"run": saved["run"] | {"version": 1, "start": "0"}, "learner": trainer}, path)
    resumed = start_run("run", recipe)
    loaded = resumed.trainer.network.state_dict()
    torch.testing.assert_close({name: loaded[name] for name in weights}, weights, rtol=0, atol=0)
    assert [status.steps_done for status in resumed.train()] == [4]
    assert_exported(resumed, load_network(BUNDLED_TRAINABLE).state_dict())


def test_a_new_network_with_every_part_learns(packed):
    pack_reader = PackReader(Pack.load(packed[0] / "pack"))
    batch = fit.make_training_batches(pack_reader, pack_reader.pack.items, TINY)[0]
    trainer = Trainer(create_network(Parts(), seed=0), CPU)
    losses = [trainer.step(batch, 96, 3e-3)[0] for _ in range(20)]
    assert losses[-1] < 0.6 * losses[0]
    assert [name for name, p in trainer.network.named_parameters() if not p.grad.any()] == []


@torch.no_grad()
def propagate_in_torch(network, frames, seeds, side):
    def encode_crops(frame, windows):
        crops = np.stack([frame.crop_window(window, side) for window in windows.numpy()])
        return network.encode(torch.tensor(crops).permute(0, 3, 1, 2).float())

    cell, flow = 4 / torch.tensor([frames[0].size_wh]), torch.tensor(frames[1].flow)[None]
    boxes = torch.tensor(np.array([seed.mask.box() for seed in seeds], np.float32))
    vectors = torch.tensor(np.array([seed.text for seed in seeds]))
    windows = make_keyframe_windows(boxes, cell)
    pairs = zip(seeds, windows.numpy(), strict=True)
    masks = [seed.mask.resampled(window, np.array([side, side])) > 0 for seed, window in pairs]
    masks, encoding = (
        torch.tensor(np.array(masks))[:, None].float(),
        encode_crops(frames[0], windows),
    )
    tokens = network.project_objects(encoding, masks, vectors[None], None)[0]
    state = *network.remember(encoding, masks, tokens, vectors), network.locate(masks, boxes, cell)
    forecast = network.forecast(state[2], flow, cell)
    rivals = find_rivals(state[2], forecast, tokens, 1)
    assert rivals.has_rival.sum() == 2
    encoding = encode_crops(frames[1], forecast.search_windows)
    step = network.advance(encoding, flow, cell, *state, forecast, rivals)
    return step.recent._asdict() | step.location._asdict()


@pytest.mark.parametrize("parts", [None, Parts(), Parts(*[False] * len(fields(Parts)))])
def test_onnx_equals_torch_at_another_size_and_count(models, tmp_path, monkeypatch, parts):
    """With no parts given, it holds the shipped ONNX file to the shipped weights."""
    for module in ("training.export", "tracking.crop_propagation"):
        monkeypatch.setattr(f"ovseg_cli.{module}.CROP_SIDES", (48,))
    network, path = load_network(BUNDLED_TRAINABLE), BUNDLED_AGGREGATOR
    if parts:
        export(network := create_network(parts, seed=0), path := tmp_path / "new.onnx")
    (first, second), truth = footage.cat_walk([150, 160])
    frames = [WorkingFrame.from_image(first.image, None)]
    frames.append(WorkingFrame.from_image(second.image, frames[0].thumbnail))
    masks, vectors = (truth[0], np.roll(truth[0], 150, 1)), np.eye(2, 512, dtype=np.float32)
    seeds = list(
        map(PropagationSeed, map(SoftMask.from_binary, masks), vectors, vectors, strict=True)
    )
    expected = propagate_in_torch(network, frames, seeds, 48)

    propagator = CropPropagator(Runtime(path, models))
    results = propagator.propagate_masks(frames[1], propagator.initialize_memory(frames[0], seeds))
    for name in ("windows", "quality", "dynamics", "logits"):
        actual = [result.memory[name] for result in results]
        # A crop's pixels are rounded, so a window that differs by 1e-7 may change a few.
        np.testing.assert_allclose(actual, expected[name], atol=0.1 if name == "logits" else 5e-3)


def test_the_shipped_configuration_adapts_existing_weights():
    recipe, parts = read_configuration(WEIGHTS / "aggregator.toml")
    assert parts is None and recipe != Recipe()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[recipe]\nstep = 3", "sets step"),
        ("[parts]\nflow = 1", "type bool"),
        ("[recipe]\nwidth = 100", "multiples of 32"),
        ("steps = 3", "only"),
        ("[recipe", "TOML"),
    ],
)
def test_a_bad_configuration_names_its_fault(tmp_path, text, message):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(OvsegError, match=message):
        read_configuration(tmp_path / "bad.toml")


def test_the_training_loop_needs_only_torch_numpy_and_opencv():
    code = "import sys, ovseg_cli.training.fit; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "torch" in loaded
    assert not loaded & {"av", "pycocotools", "onnx", "onnxruntime", "transformers", "lap"}
