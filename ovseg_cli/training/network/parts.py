"""Which parts of the network are built."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Parts:
    token_attention: bool = True  # object tokens attend to each other and to the keyframe
    guidance: bool = True  # SegFS's Object Guidance
    smoothing: bool = True  # DSConvGN in the pixel decoder, rather than 1×1 convolutions
    decoupled_attention: bool = True  # TROY-VIS's text and cross-scale attention
    flow: bool = True  # the last mask is warped by optical flow, rather than only moved
    memory: bool = True  # read-outs from the keyframe and the last frame
    rivals: bool = True  # each object sees where the others are
