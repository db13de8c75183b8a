"""The propagator that goes with a setting."""

from collections.abc import Callable

from ovseg_cli.core.settings import Propagation, Settings
from ovseg_cli.models.aggregator import Aggregator
from ovseg_cli.tracking.coasting import CoastingPropagator
from ovseg_cli.tracking.crop_propagation import CropPropagator
from ovseg_cli.tracking.frame_propagation import FramePropagator, KernelPropagator
from ovseg_cli.tracking.propagation import CopyPropagator, FlowPropagator, Propagator


def make_propagator(settings: Settings, load_network: Callable[[], Aggregator]) -> Propagator:
    match settings.propagation:
        case Propagation.AGGREGATOR:
            network = load_network()
            kind = CropPropagator if network.has_crop_stages else FramePropagator
            return CoastingPropagator(kind(network))
        case Propagation.KERNELS:
            return KernelPropagator(load_network())
        case Propagation.FLOW:
            return FlowPropagator()
        case Propagation.COPY:
            return CopyPropagator()
