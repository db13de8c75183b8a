"""A layer is the candidates that were added to a clip together. It lies behind earlier layers."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from ovseg_cli.core.settings import RenderOptions
from ovseg_cli.store.fingerprints import get_render_options, upgrade_fingerprint
from ovseg_cli.store.track_store import TrackStore


@dataclass(frozen=True)
class Layer:
    first_candidate: int = 1  # it ends where the next layer starts
    # For a layer made from final masks, as causal labelling and 0.2.0 store them: the options
    # that they were rendered with. Rendering can only remove more.
    applied_options: RenderOptions | None = None

    def accepts(self, options: RenderOptions, label: str, score: float) -> bool:
        applied = self.applied_options
        if applied and _get_threshold(options, label) <= _get_threshold(applied, label):
            return True  # a track may have been shown before its score fell
        return options.accepts(label, score)

    def can_render(self, options: RenderOptions, labels: list[str]) -> bool:
        """Return whether the layer contains all that `options` would show of these classes."""
        if not (applied := self.applied_options):
            return True
        return (
            options.min_area >= applied.min_area
            and applied.region in (None, options.region)
            and all(_get_threshold(options, n) >= _get_threshold(applied, n) for n in labels)
        )


def read_layers(store: TrackStore) -> list[Layer]:
    if saved := store.get_metadata("layers"):
        return [Layer(n["first_candidate"], _decode_options(n["applied_options"])) for n in saved]
    if store.has_table("candidates"):
        return [Layer()]
    return [Layer(1, get_render_options(upgrade_fingerprint(store.get_metadata("fingerprint"))))]


def write_layers(store: TrackStore, layers: list[Layer]) -> None:
    store.note(layers=list(map(asdict, layers)))


def _decode_options(values: dict[str, Any] | None) -> RenderOptions | None:
    if values is None:
        return None
    return replace(RenderOptions(**values), region=values["region"] and tuple(values["region"]))


def _get_threshold(options: RenderOptions, label: str) -> float:
    return options.class_thresholds.get(label, options.threshold)
