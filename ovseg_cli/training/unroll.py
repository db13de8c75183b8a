"""Running the network through a batch on its own predictions, and scoring what it made."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ovseg_cli.training import losses
from ovseg_cli.training.batches import NO_OBJECT, SLOTS, Batch
from ovseg_cli.training.network import motion, windows
from ovseg_cli.training.network.aggregator import Aggregator, Encoding
from ovseg_cli.training.network.projection import apply_kernels
from ovseg_cli.training.network.rivals import find_rivals

MIN_VISIBLE_PIXELS = 6
WHOLE_FRAME_SIDE = 96  # the steps of this side also train the kernels on whole frames
WHOLE_FRAME_CLIP_RATIO = 4  # one clip in this many is used for that


class Scores(NamedTuple):
    loss: Tensor
    iou: Tensor  # mean over the frames in which each object is visible
    identity_accuracy: Tensor  # of finding each object on the last frame among the batch's


class _Frame(NamedTuple):
    images: Tensor  # (B, 3, H, W)
    masks: Tensor  # (N, 1, H, W)
    truth: losses.Truth


def unroll(network: Aggregator, batch: Batch, side: int) -> Scores:
    """Follow the objects in this side's slots, in crops of that side."""
    slots, (clip_count, frame_count) = SLOTS[side], batch.masks.shape[:2]
    numbers, embeddings, texts = (
        t[:, slots] for t in (batch.numbers, batch.embeddings, batch.texts)
    )
    present = numbers != NO_OBJECT
    cell = batch.cells[:, None].expand(-1, numbers.shape[1], -1).flatten(0, 1)

    frame = keyframe = _read_frame(batch, numbers, 0)
    encoding, masks = _crop_frame(
        network, frame, motion.make_keyframe_windows(frame.truth.boxes, cell), side
    )
    tokens = network.project_objects(encoding, masks, embeddings, present).flatten(0, 1)
    anchor, recent = network.remember(encoding, masks, tokens, texts.flatten(0, 1))
    location = network.locate(masks, frame.truth.boxes, cell)
    first_identities = network.embed_identity(encoding, masks)

    weights, records = present.flatten().float(), []
    for index, flow in enumerate(batch.flows.unbind(1), 1):
        last_truth, frame = frame.truth, _read_frame(batch, numbers, index)
        location = location._replace(occupancy=location.occupancy * weights[:, None, None, None])
        forecast = network.forecast(location, flow, cell)
        rivals = find_rivals(location, forecast, anchor.tokens, clip_count)
        encoding, masks = _crop_frame(network, frame, forecast.search_windows, side)
        step = network.advance(encoding, flow, cell, anchor, recent, location, forecast, rivals)
        motion_loss = losses.compute_motion_loss(location, forecast, last_truth, frame.truth, cell)
        recent, location = step.recent, step.location
        records.append((*step[2:], masks, location.windows, motion_loss, *frame.truth[2:]))
    logits, quality_logits, responses, expected, boxes, motion_loss, areas, visible = (
        torch.cat(column) for column in zip(*records, strict=True)
    )

    outside = (areas / windows.get_sizes(boxes).prod(1) - expected.mean((1, 2, 3))).relu()
    loss, iou = losses.compute_mask_loss(logits, expected, outside)
    quality_targets = torch.stack([iou, visible], 1)
    loss = loss + 0.15 * losses.compute_cross_entropy(quality_logits, quality_targets).sum(1)
    loss = loss + 0.1 * losses.compute_mask_loss(responses, functional.avg_pool2d(expected, 4))[0]
    frame_weights = weights.repeat(frame_count - 1)
    loss = losses.average(loss + 0.3 * motion_loss, frame_weights)

    is_seen = weights * (masks.mean((1, 2, 3)) > 0.02)
    identity_loss, accuracy = losses.compute_identity_loss(
        first_identities, network.embed_identity(encoding, masks), weights, is_seen
    )
    loss = loss + 0.02 * identity_loss
    if side == WHOLE_FRAME_SIDE:
        count = max(1, clip_count // WHOLE_FRAME_CLIP_RATIO)
        vectors = (tensor[:count] for tensor in (embeddings, texts, present))
        loss = loss + 0.1 * _compute_whole_frame_loss(network, keyframe, frame, *vectors)
    return Scores(loss, losses.average(iou, frame_weights * visible), accuracy)


def _read_frame(batch: Batch, numbers: Tensor, index: int) -> _Frame:
    masks = (batch.masks[:, index, None] == numbers[:, :, None, None]).float()
    masks = masks.flatten(0, 1)[:, None]
    areas = masks.mean((1, 2, 3))
    whole = functional.pad(torch.ones_like(masks[:, 0, 0, :2]), (2, 0))
    boxes = torch.where(areas[:, None] > 0, windows.compute_bounds(masks, whole, 0.5), whole)
    visible = (areas * masks[0].numel() >= MIN_VISIBLE_PIXELS).float()
    truth = losses.Truth(boxes, windows.compute_centroids(masks, whole), areas, visible)
    return _Frame(batch.images[:, index].permute(0, 3, 1, 2).float(), masks, truth)


def _crop_frame(
    network: Aggregator, frame: _Frame, boxes: Tensor, side: int
) -> tuple[Encoding, Tensor]:
    points = windows.make_points(boxes, side)
    limit = 0.5 / min(frame.images.shape[2:])
    points = points.clamp(limit, 1 - limit)
    crops = windows.sample_frames(frame.images, points)
    return network.encode(crops), windows.sample_maps(frame.masks, points)


def _compute_whole_frame_loss(
    network: Aggregator,
    keyframe: _Frame,
    later: _Frame,
    embeddings: Tensor,
    texts: Tensor,
    present: Tensor,
) -> Tensor:
    """For `--propagation kernels`: a keyframe's kernels on a later frame, with no window."""
    count, object_count = present.shape
    masks = [f.masks[: present.numel(), 0].unflatten(0, present.shape) for f in (keyframe, later)]
    encodings = [network.encode(frame.images[:count]) for frame in (keyframe, later)]
    tokens = network.project_objects(encodings[0], masks[0], embeddings, present)
    pixels = [network.decode(each, tokens, texts, present).pixels.float() for each in encodings]
    kernels = network.projection.kernels(tokens, pixels[0], functional.avg_pool2d(masks[0], 4))
    logits, expected = apply_kernels(kernels, pixels[1]), functional.avg_pool2d(masks[1], 4)
    shape = count * object_count, 1, *logits.shape[2:]
    loss, _ = losses.compute_mask_loss(logits.reshape(shape), expected.reshape(shape))
    return losses.average(loss, present.flatten().float())
