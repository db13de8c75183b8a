"""Frames a second of OWL-ViT's best box tracked by SAM 2.1, in transformers, after loading.

python sam_recipe.py FRAMES.npy CLASS MANIFEST.json

The frames are scaled here, since transformers' processors for these models need torchvision.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch

DETECTOR_INPUT = 768, (0.4815, 0.4578, 0.4082), (0.2686, 0.2613, 0.2758)
TRACKER_INPUT = 1024, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def prepared(frame, side, mean, deviation):
    pixels = (torch.from_numpy(frame) / 255 - torch.tensor(mean)) / torch.tensor(deviation)
    return torch.nn.functional.interpolate(pixels.permute(2, 0, 1)[None], side, mode="bilinear")


@torch.inference_mode()
def main(frames_file, name, manifest):
    sys.modules["torchvision"] = None  # it is there only for its version number
    from transformers import (
        AutoTokenizer,
        OwlViTForObjectDetection,
        Sam2VideoInferenceSession,
        Sam2VideoModel,
    )

    frames, pinned = np.load(frames_file), json.loads(Path(manifest).read_bytes())["checkpoints"]

    def load(kind, key):
        return kind.from_pretrained(pinned[key]["repository"], revision=pinned[key]["revision"])

    tokenizer, detector = load(AutoTokenizer, "owlvit"), load(OwlViTForObjectDetection, "owlvit")
    tracker, start = load(Sam2VideoModel, "sam"), time.perf_counter()
    text = tokenizer([f"a photo of a {name}"], return_tensors="pt")
    found = detector(pixel_values=prepared(frames[0], *DETECTOR_INPUT), **text)
    centre, extent = TRACKER_INPUT[0] * found.pred_boxes[0, found.logits.argmax()].view(2, 2)
    corners = torch.stack([centre - extent / 2, centre + extent / 2])[None, None]
    session = Sam2VideoInferenceSession(None, *frames.shape[1:3], dtype=torch.float32)
    prompt = {"point_coords": corners, "point_labels": torch.tensor([[[2, 3]]], dtype=torch.int32)}
    session.add_point_inputs(session.obj_id_to_idx(1), 0, prompt)
    session.obj_with_new_inputs = [1]
    for frame in frames:
        masks = tracker(inference_session=session, frame=prepared(frame, *TRACKER_INPUT)).pred_masks
        if not (masks > 0).any():
            sys.exit("the recipe lost its object, so its time says nothing")
    print(len(frames) / (time.perf_counter() - start))


if __name__ == "__main__":
    main(*sys.argv[1:])
