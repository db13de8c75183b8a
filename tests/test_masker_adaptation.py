"""Teaching the masker's decoder and its light encoder, on one real photo."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from skimage import data

from ovseg_cli.core.masks import WHOLE_FRAME, SoftMask
from ovseg_cli.models.manifest import FACTORS, GRAPHS
from ovseg_cli.training.masker import decoder, light_encoder
from ovseg_cli.training.masker.lessons import Lesson, Teacher


@pytest.fixture(scope="module")
def lesson(models, tmp_path_factory):
    path = tmp_path_factory.mktemp("lessons") / "coffee.npz"
    Teacher(models).outline(data.coffee(), []).save(path)
    return Lesson.load(path)


def test_the_teacher_outlines_the_cup(lesson):
    boxes = [SoftMask(logits.astype(np.float32), WHOLE_FRAME).box() for logits in lesson.logits]
    assert min(np.abs(box - [0.28, 0.04, 0.69, 0.76]).max() for box in boxes) < 0.05


@pytest.mark.parametrize(
    ("part", "kind", "graph"),
    [
        (decoder, decoder.DecoderLearner, "masker_decoder"),
        (light_encoder, light_encoder.LightEncoderLearner, "masker_light_encoder"),
    ],
)
def test_fitting_lowers_the_loss_and_saves_the_trained_tensors(
    lesson, new_segmenter, monkeypatch, tmp_path, part, kind, graph
):
    monkeypatch.setattr(part, "SIZES", {(224, 224): 1.0})
    learner = kind([lesson], new_segmenter().masker)
    learner.save(tmp_path / "initial.safetensors")
    losses = list(learner.fit(30))
    assert np.mean(losses[-10:]) < 0.8 * np.mean(losses[:10])
    learner.save(tmp_path / "trained.safetensors")
    initial, trained = (load_file(tmp_path / f"{n}.safetensors") for n in ("initial", "trained"))
    shipped = load_file(GRAPHS[graph].own_tensors)
    assert {n: t.shape for n, t in trained.items()} == {n: t.shape for n, t in shipped.items()}
    assert all(tensor.isfinite().all() for tensor in trained.values())
    changed = [name for name in trained if not torch.equal(trained[name], initial[name])]
    assert len(changed) > len(trained) / 2
    # The shipped tensors were fitted from the same initial values, so most values stay near them.
    for name in changed:
        if trained[name].ndim == 2 and not name.endswith(FACTORS) and "stand_ins" not in name:
            error = (trained[name].float() - shipped[name].float()).norm()
            assert error < 0.5 * shipped[name].float().norm(), name
