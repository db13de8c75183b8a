"""A fingerprint is the JSON record of all that a clip's labels depend on.

Checkpoints and workers require equal fingerprints. A finished clip is compared only by what the
user chose, so that no upgrade of ovseg and no change of device makes it outdated.
"""

from dataclasses import asdict
from typing import Any

from ovseg_cli.core.class_names import normalize_class_name
from ovseg_cli.core.settings import DEFAULT_THRESHOLD, RenderOptions, Settings
from ovseg_cli.video.frames import Selection
from ovseg_cli.video.source import Source

Fingerprint = dict[str, Any]

RENDER_SETTINGS = "threshold", "min_area", "region"
_DEFAULT_SETTINGS, _DEFAULT_FRAMES = asdict(Settings()), asdict(Selection())
# SHA-256 of the aggregator bundled up to 0.2.0, whose fingerprints lack `custom_aggregator`.
_LEGACY_BUNDLED_AGGREGATOR = "5fc414fe9f5faf8b23c9c735e75c8929c7f6d3e5044add3435a56cfe1448cd82"


def reading_of(source: Source, selection: Selection) -> Fingerprint:
    """Return the keys that say which frames of `source` are read, and how."""
    rate = {"frame_rate": source.frame_rate} if source.uses_frame_rate else {}
    return {"frames": vars(selection) | rate, "decoder": source.decoder}


def get_render_options(fingerprint: Fingerprint) -> RenderOptions:
    settings, classes = _DEFAULT_SETTINGS | fingerprint["settings"], fingerprint["classes"]
    return RenderOptions(
        DEFAULT_THRESHOLD if settings["threshold"] is None else settings["threshold"],
        {label: threshold for label, (*_, threshold) in classes.items() if threshold is not None},
        settings["min_area"],
        settings["max_objects"],
        settings["region"] and tuple(settings["region"]),
    )


def with_render_options(stored: Fingerprint, requested: Fingerprint) -> Fingerprint:
    """Return `stored` with the values of `requested` that only rendering reads."""
    stored = upgrade_fingerprint(stored)
    settings = stored["settings"] | {key: requested["settings"][key] for key in RENDER_SETTINGS}
    classes = {
        label: [*entry[:2], requested["classes"].get(label, entry)[2]]
        for label, entry in stored["classes"].items()
    }
    return stored | {"settings": settings, "classes": classes}


def get_options(fingerprint: Fingerprint) -> dict[str, Any]:
    """Return the user's choices other than classes, by the name of the option of `segment`."""
    return {
        **{key: fingerprint["settings"][key] for key in _DEFAULT_SETTINGS},
        **fingerprint.get("frames", {}),
        **({"decoder": fingerprint["decoder"]} if "decoder" in fingerprint else {}),
        "exclude": fingerprint["excluded"],
        "aggregator": fingerprint["aggregator"] if fingerprint["custom_aggregator"] else None,
    }


def has_other_models(stored: Fingerprint, requested: Fingerprint) -> bool:
    """Return whether the models, their precision or the aggregator differ."""
    return any(stored.get(key) != requested[key] for key in ("models", "aggregator"))


def upgrade_fingerprint(stored: Fingerprint) -> Fingerprint:
    """Add the keys that earlier releases did not write, with the values that they implied."""
    implied: Fingerprint = {
        "classes": {},
        "excluded": [],
        "decoder": "pyav",
        "aggregator": None,
        "custom_aggregator": stored.get("aggregator") not in (None, _LEGACY_BUNDLED_AGGREGATOR),
    }
    upgraded = implied | stored
    upgraded["settings"] = _DEFAULT_SETTINGS | stored.get("settings", {})
    upgraded["frames"] = _DEFAULT_FRAMES | stored.get("frames", {})
    if isinstance(names := upgraded["classes"], list):  # 0.1.0, which had no presets either
        upgraded["classes"] = {name: [[normalize_class_name(name)], [], None] for name in names}
        upgraded["settings"]["interpolation"] = None
    return upgraded
