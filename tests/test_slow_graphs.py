"""The bundled graphs, filled in fp32, against transformers on real photos."""

from dataclasses import replace

import cv2
import numpy as np
import onnx
import pytest
import torch
from skimage import data
from transformers import AutoTokenizer, OwlViTForObjectDetection, Sam2Config, Sam2Model

from ovseg_cli.core.geometry import box_ious
from ovseg_cli.core.masks import WHOLE_FRAME, SoftMask, mask_ious
from ovseg_cli.models.detector import DetectorNetwork
from ovseg_cli.models.manifest import CHECKPOINTS, GRAPHS
from ovseg_cli.models.masker import Masker, Prompt
from ovseg_cli.models.prepare import build_model, read_tensors
from ovseg_cli.models.text_encoder import TextEncoder
from ovseg_cli.training.masker.light_encoder import RANK
from ovseg_cli.training.published import load_published
from ovseg_cli.training.slow.__main__ import main as regenerate

SIDE = 448
CUP, SPOON = np.array([0.28, 0.04, 0.69, 0.76]), np.array([0.53, 0.15, 0.71, 0.82])
PROMPTS = [
    "a photo of a cup",
    "a photo of a Crème brûlée",
    "a photo of a 4x4 dog's toy (red)",
    "猫",
]


@pytest.fixture(scope="module")
def open_fp32(models, tmp_path_factory):
    def open_graph(name):
        path = tmp_path_factory.mktemp("fp32") / "model.onnx"
        build_model(replace(GRAPHS[name], adapted=False), path, "fp32")
        session = models.device.open(path)
        path.unlink()
        return session

    return open_graph


def standardised(image, mean, deviation):
    return torch.tensor((image / 255 - mean) / deviation, dtype=torch.float32).permute(2, 0, 1)[
        None
    ]


def test_text_and_detector_agree_with_transformers(models, open_fp32):
    source = CHECKPOINTS["owlvit"]
    tokenizer = AutoTokenizer.from_pretrained(source.repository, revision=source.revision)
    encoder = TextEncoder(models)
    assert [encoder.tokenize(prompt) for prompt in PROMPTS] == tokenizer(PROMPTS).input_ids

    image = cv2.resize(data.coffee(), (768, 768))
    pixels = standardised(
        image, [0.48145466, 0.4578275, 0.40821073], [0.26862954, 0.26130258, 0.27577711]
    )
    text = tokenizer(PROMPTS, padding="max_length", max_length=16, return_tensors="pt")
    with torch.no_grad():
        wanted = load_published(OwlViTForObjectDetection, "owlvit")(pixel_values=pixels, **text)
    embeddings = np.stack([encoder.encode(prompt) for prompt in PROMPTS])
    np.testing.assert_allclose(embeddings, wanted.text_embeds[0], atol=1e-4)

    proposals = DetectorNetwork(open_fp32("detector")).propose(image)
    scores = proposals.compute_scores(embeddings)
    np.testing.assert_allclose(scores, wanted.logits[0].sigmoid(), atol=1e-3)
    centres, sizes = wanted.pred_boxes[0].split(2, dim=1)
    corners = torch.cat([centres - sizes / 2, centres + sizes / 2], 1).clamp(0, 1)
    np.testing.assert_allclose(proposals.boxes, corners, atol=1e-3)

    quantised = DetectorNetwork(models.open("detector")).propose(image)
    # Rounding can hand an object to another patch, so each model's best cup is compared.
    exact, rounded = scores[:, 0], quantised.compute_scores(embeddings)[:, 0]
    assert exact.max() > 0.2
    assert rounded.max() == pytest.approx(exact.max(), abs=0.1)
    assert box_ious(proposals.boxes[[exact.argmax()]], quantised.boxes[[rounded.argmax()]]) > 0.8


@pytest.fixture(scope="module")
def published_masker():
    source = CHECKPOINTS["sam"]
    config = Sam2Config.from_pretrained(source.repository, revision=source.revision)
    config.prompt_encoder_config.image_size = SIDE
    config.vision_config.backbone_feature_sizes = [[SIDE // stride] * 2 for stride in (4, 8, 16)]
    config.mask_decoder_config.dynamic_multimask_via_stability = False
    return Sam2Model.from_pretrained(source.repository, revision=source.revision, config=config)


@pytest.mark.parametrize("hints", ["box", "points", "box points prior"])
def test_masker_agrees_with_transformers(models, open_fp32, published_masker, hints):
    image = cv2.resize(data.coffee(), (SIDE, SIDE))
    ours, theirs = {}, {}
    if "box" in hints:
        ours["box"] = np.array([0.15, 0.04, 0.85, 0.92])  # so large that the decoder reads all
        theirs["input_boxes"] = torch.tensor(SIDE * ours["box"]).float()[None, None]
    if "points" in hints:
        ours |= {"inside": ((0.5, 0.55),), "outside": ((0.9, 0.9),)}
        theirs["input_points"] = SIDE * torch.tensor([[[[0.5, 0.55], [0.9, 0.9]]]])
        theirs["input_labels"] = torch.tensor([[[1, 0]]])
    if "prior" in hints:
        prior = np.pad(np.full((52, 52), 6, np.float32), 30, constant_values=-6)
        ours["prior"] = SoftMask(prior, WHOLE_FRAME)
        theirs["input_masks"] = torch.tensor(prior)[None, None]
    pixels = standardised(image, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    with torch.no_grad():
        wanted = [published_masker(pixels, multimask_output=m, **theirs) for m in (False, True)]

    masker = Masker(open_fp32("masker_encoder"), open_fp32("masker_decoder"))
    [found] = masker.decode(masker.encode(image, (SIDE, SIDE)), [Prompt(**ours)])
    assert (found.logits > 0).mean() > 0.02
    np.testing.assert_allclose(
        found.logits, torch.cat([w.pred_masks[0, 0] for w in wanted]), atol=0.02
    )
    np.testing.assert_allclose(
        found.qualities, torch.cat([w.iou_scores[0, 0] for w in wanted]), atol=1e-3
    )


def drawn(found):
    return SoftMask(found.logits[0], found.window).draw((600, 400)) > 0


@pytest.mark.parametrize("sides", [(448, 224), (576, 384), (672, 448), (896, 896)])
def test_masker_works_at_several_sizes(new_segmenter, sides):
    masker = new_segmenter().masker
    [found] = masker.decode(masker.encode(data.coffee(), sides), [Prompt(CUP)])
    assert found.window[0] > 0 and found.window[2] < 1
    assert drawn(found)[200, 300] and 0.1 < drawn(found).mean() < 0.3


def test_the_light_encoder_outlines_as_the_whole_one_does(new_segmenter):
    prompts, masks = [Prompt(CUP), Prompt(SPOON)], []
    for masker in (new_segmenter().masker, new_segmenter(preset="fast").masker):
        found = masker.decode(masker.encode(data.coffee(), (576, 384)), prompts)
        masks.append(np.array(list(map(drawn, found))))
    overlaps = mask_ious(*masks).diagonal()
    assert overlaps.min() > 0.85 and overlaps.max() < 1


def test_the_light_encoder_is_filled_with_the_changes_that_it_learned():
    graph = GRAPHS["masker_light_encoder"]
    values = {tensor.name: own for tensor, own in read_tensors(onnx.load(graph.path), graph)}
    name = "vision_encoder.backbone.blocks.5.mlp.proj_in.weight"
    change = values[name] - load_published(Sam2Model, "sam").state_dict()[name].numpy()
    assert np.linalg.matrix_rank(change) == RANK


def test_prompts_in_one_batch_as_on_a_gpu_get_their_own_masks(models, open_fp32):
    masker = Masker(models.open("masker_encoder"), open_fp32("masker_decoder"))
    maps = masker.encode(data.coffee(), (672, 448))
    prompts = [Prompt(box) for box in (CUP, SPOON, np.array([0.33, 0.24, 0.63, 0.36]))]
    alone, masker.batch = masker.decode(maps, prompts), 2
    together = masker.decode(maps, prompts)
    assert np.array_equal(together[0].window, together[1].window)
    overlaps = mask_ious(*(np.array(list(map(drawn, found))) for found in (alone, together)))
    assert overlaps.diagonal().min() > 0.9 and overlaps[0, 1] < 0.5


def test_one_command_regenerates_the_bundled_graphs(tmp_path):
    regenerate(tmp_path)
    for name, graph in GRAPHS.items():
        assert onnx.load(tmp_path / f"{name}.onnx").graph == onnx.load(graph.path).graph, name


@pytest.mark.parametrize("name", [name for name, graph in GRAPHS.items() if graph.fp16])
def test_fp16_agrees_with_fp32_and_nothing_nears_its_limit(models, tmp_path, name):
    """The CPU widens fp16 as it goes, so overflow is looked for in every fp32 tensor."""
    feed, path = {"image": cv2.resize(data.coffee(), (SIDE, SIDE // 2))}, tmp_path / "model.onnx"
    build_model(GRAPHS[name], path, "fp16")
    halved = models.device.open(path).run(None, feed)
    build_model(GRAPHS[name], path, "fp32")
    model = onnx.load(path)
    path.unlink()
    inner = [
        node.output[0] for node in model.graph.node if node.op_type in ("Add", "MatMul", "Mul")
    ]
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, inner))
    exact = models.device.open(model.SerializeToString()).run(None, feed)
    for ours, theirs in zip(halved, exact, strict=False):
        assert 0 < np.abs(ours - theirs).max() < 0.05 * np.abs(theirs).max()
    floats = [tensor for tensor in exact if tensor.dtype == np.float32]  # the rest are shapes
    assert max(np.abs(tensor).max() for tensor in floats) < np.finfo(np.float16).max / 16
