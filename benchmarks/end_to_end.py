"""The whole `ovseg segment` process on the reference clips, beside its peers on the same cores.

    benchmarks/peers/setup PEERS
    python benchmarks/end_to_end.py REFERENCE SCORER.py --peers PEERS [OPTIONS FOR SEGMENT]

It needs a quiet machine.
"""

import json
import os
import subprocess
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np
import reference
from processes import run_ovseg

from ovseg_cli.models.manifest import WEIGHTS

PEER_OF = {"fast": "yoloe-26n-seg", "balanced": "yoloe-26s-seg", "best": "SAM 2.1 recipe"}
RECIPE_CLIP, RECIPE_FRAMES = "dog", 20


def peer_speed(environment, peer, folder, truth, scratch):
    script, arguments = "yoloe.py", [peer, len(truth["categories"])]
    if peer == PEER_OF["best"]:
        frames = islice(reference.read_frames(folder, {"name": RECIPE_CLIP}), RECIPE_FRAMES)
        np.save(scratch / "frames.npy", [frame.image for frame in frames])
        script = "sam_recipe.py"
        arguments = [scratch / "frames.npy", RECIPE_CLIP, WEIGHTS / "manifest.json"]
    command = [environment / "bin/python", Path(__file__).parent / "peers" / script, *arguments]
    settings = os.environ | {
        "YOLO_OFFLINE": "1",
        "ORT_DISABLE_TELEMETRY": "1",
        "YOLO_CONFIG_DIR": str(scratch),
    }
    return float(subprocess.check_output(list(map(str, command)), env=settings).split()[-1])


def one_round(options, preset, extra):
    folder, truth = options.reference, reference.read_truth(options.reference)
    with tempfile.TemporaryDirectory() as out:
        job = [folder / "videos", "--classes-file", folder / "classes.txt", "--out", out]
        cost = run_ovseg("segment", *job, "--no-overlay", "--preset", preset, *extra)
        predicted = json.loads(Path(out, "ytvis.json").read_bytes())
        speed = sum(video["length"] for video in truth["videos"]) / cost.seconds
        figures = {"frames_a_second": round(speed, 1), "peak_MB": cost.peak_mb}
        if options.peers:
            theirs = peer_speed(options.peers, PEER_OF[preset], folder, truth, Path(out))
            figures |= {PEER_OF[preset]: round(theirs, 3), "ratio": round(speed / theirs, 2)}
    return {"preset": preset, **reference.load_scorer(options.scorer)(truth, predicted), **figures}


def main():
    arguments = reference.parser(__doc__)
    arguments.add_argument("scorer", type=Path)
    arguments.add_argument("--presets", nargs="+", default=list(PEER_OF))
    arguments.add_argument("--peers", type=Path, help="their environment")
    arguments.add_argument(
        "--rounds", type=int, default=1, help="in which ovseg and its peer take turns"
    )
    options, extra = arguments.parse_known_args()
    for preset in options.presets:
        for _ in range(options.rounds):
            print(json.dumps(one_round(options, preset, extra)), flush=True)


if __name__ == "__main__":
    main()
