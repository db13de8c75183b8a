"""One frame's results as a line of JSON."""

import json

from ovseg_cli.core import rle
from ovseg_cli.core.results import FinishedFrame
from ovseg_cli.formats.dataset import INFO, SCORE_DIGITS


def line_for(frame: FinishedFrame, **facts: object) -> str:
    objects = [
        {
            "track": track.id,
            "class": track.label,
            "score": round(track.score, SCORE_DIGITS),
            "box": mask.box,
            "mask": {"size": frame.size_wh[::-1], "counts": rle.compress(mask.runs, frame.size_wh)},
        }
        for track, mask in zip(frame.tracks, frame.masks, strict=True)
    ]
    own = {
        "ovseg_format": INFO["ovseg_format"],
        "frame": frame.index,
        "seconds": round(frame.seconds, 6),
    }
    return json.dumps(own | facts | {"objects": objects}, separators=(",", ":")) + "\n"
