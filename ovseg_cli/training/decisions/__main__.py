"""Fit the engine's classifiers again: `python -m ovseg_cli.training.decisions PHOTOS [STEP ...]`.

PHOTOS holds a COCO `instances.json` and `images/`. Each step's rows are made with the classifiers
of the steps before it, so the files in the package are replaced in turn.
"""

import argparse
import os
from pathlib import Path

from ovseg_cli.models.classifier import CLASSIFIER_DIRECTORY
from ovseg_cli.training.decisions.rows import collect_rows

SEEDS = {"box": range(800), "crop": range(800), "link": range(1000), "track": range(0, 800, 7)}
HIDDEN_SIZES_AND_PENALTIES = {
    "box": (48, 1e-5),
    "crop": (16, 1e-3),
    "link": (32, 5e-5),
    "object": (0, 1e-3),  # linear, so that more evidence never lowers a score
    "mask": (0, 1e-3),
}


def main() -> None:
    from ovseg_cli.training.decisions.perceptron import fit_classifier, save_classifier

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("steps", nargs="*", choices=SEEDS, help="all, if none is given")
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for step in options.steps or SEEDS:
        for name, rows in collect_rows(options.photos, step, SEEDS[step], options.device).items():
            hidden_size, penalty = HIDDEN_SIZES_AND_PENALTIES[name]
            classifier = fit_classifier(*rows, hidden_size=hidden_size, penalty=penalty)
            save_classifier(classifier, CLASSIFIER_DIRECTORY / f"{name}.safetensors")
            print(f"{name}: {len(rows.targets):,} rows, {rows.targets.sum():,.0f} positive")


if __name__ == "__main__":
    main()
