"""Asking each reference clip only for the animals that it lacks, and only for its own classes.

python benchmarks/narrow_asks.py REFERENCE SCORER.py
"""

from functools import partial
from pathlib import Path

import reference
from processes import create_pool

from ovseg_cli.core.settings import Settings


def label(folder, video, names):
    return reference.label(reference.new_segmenter(folder, Settings(), names), folder, video)[0]


def main():
    arguments = reference.parser(__doc__)
    arguments.add_argument("scorer", type=Path)
    options = arguments.parse_args()
    truth, score = reference.read_truth(options.reference), reference.load_scorer(options.scorer)
    names, videos = {c["id"]: c["name"] for c in truth["categories"]}, truth["videos"]
    asks = {
        "lacking": [[names[n] for n in video["neg_category_ids"]] for video in videos],
        "own": [
            [names[t["category_id"]] for t in truth["annotations"] if t["video_id"] == video["id"]]
            for video in videos
        ],
        "all": [None] * len(videos),
    }
    with create_pool() as pool:
        for ask, lists in asks.items():
            clips = pool.map(partial(label, options.reference), videos, lists)
            tracks = [track for clip in clips for track in clip]
            print(ask, f"{len(tracks)} tracks", score(truth, truth | {"annotations": tracks}))


if __name__ == "__main__":
    main()
