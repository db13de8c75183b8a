"""Export the shipped aggregator with each of its temporal inputs disabled, without retraining.

    python benchmarks/ablation.py OUT
    python benchmarks/propagation_accuracy.py REFERENCE OUT/*.onnx --no-boundary

It shows how much the network relies on each input, not how well one trained without it would do.
"""

import sys
from dataclasses import replace
from pathlib import Path

from ovseg_cli.models.manifest import BUNDLED_TRAINABLE
from ovseg_cli.training.export import export
from ovseg_cli.training.network.layers import zero_layer
from ovseg_cli.training.trainable import load_network


def main(output_directory):
    output_directory.mkdir(parents=True, exist_ok=True)
    for name in ("flow", "memory", "rivals", "realignment"):
        network = load_network(BUNDLED_TRAINABLE)
        if name == "realignment":
            zero_layer(network.head.offsets)
        else:
            network.parts = replace(network.parts, **{name: False})
        export(network, output_directory / f"no_{name}.onnx")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
