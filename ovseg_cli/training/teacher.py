"""Carrying a pack's first-frame masks through its clips with SAM 2.1's own video memory.

Far too slow for the product, but steadier from frame to frame than the slow path, so it makes
better training labels. It wants a GPU: `python -m ovseg_cli.training.teacher PACK [WORKERS]`.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from transformers import Sam2VideoInferenceSession, Sam2VideoModel

from ovseg_cli.training.pack import Item, Pack
from ovseg_cli.training.published import load_published
from ovseg_cli.training.slow.layers import standardise
from ovseg_cli.training.slow.sam_encoder import DEVIATION, MEAN

SIDE = 1024


@cache
def load_teacher() -> Any:
    model = load_published(Sam2VideoModel, "sam")
    return model.to("cuda", torch.bfloat16) if torch.cuda.is_available() else model


@torch.inference_mode()
def propagate_masks(model: Any, images: np.ndarray, first: np.ndarray, objects: int) -> np.ndarray:
    """Images (T, H, W, 3) and the first frame's index mask to index masks (T, H, W)."""
    device = model.device
    height, width = first.shape
    session = Sam2VideoInferenceSession(None, height, width, device, device, device, model.dtype)
    for number in range(1, objects + 1):
        mask = torch.from_numpy(first == number).float()[None, None]
        mask = functional.interpolate(mask, (SIDE, SIDE), mode="bilinear") > 0.5
        session.add_mask_inputs(session.obj_id_to_idx(number), 0, mask)
    session.obj_with_new_inputs = list(range(1, objects + 1))
    masks = []
    for image in torch.from_numpy(images).to(device):
        with device:
            pixels = standardise(image, MEAN, DEVIATION)
        pixels = functional.interpolate(pixels, (SIDE, SIDE), mode="bilinear")
        logits = model(inference_session=session, frame=pixels).pred_masks.float()
        logits = functional.interpolate(logits, first.shape, mode="bilinear")[:, 0]
        masks.append(torch.cat([torch.zeros_like(logits[:1]), logits]).argmax(0).byte())
    return torch.stack(masks).cpu().numpy()


def label_clip(pack: Pack, item: Item) -> None:
    masks = pack.read_masks(item)
    if len(masks) < item.frames:
        propagated = propagate_masks(
            load_teacher(), pack.read_images(item), masks[0], len(item.labels)
        )
        pack.write_masks(item, propagated)


def main(folder: Path, workers: int) -> None:
    pack = Pack.load(folder)
    with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
        list(pool.map(partial(label_clip, pack), [item for item in pack.items if item.is_clip]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 1)
