"""The models and settings of one job, loaded once and used for any number of clips."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from ovseg_cli.core.class_names import normalize_class_name
from ovseg_cli.core.files import file_digest
from ovseg_cli.core.region import check_region
from ovseg_cli.core.results import FinishedFrame
from ovseg_cli.core.settings import Preset, Settings
from ovseg_cli.detection.examples import crop_example
from ovseg_cli.detection.open_vocabulary import OpenVocabularyDetector
from ovseg_cli.detection.queries import Wanted, WantedClass
from ovseg_cli.detection.vocabulary import Vocabulary
from ovseg_cli.models.aggregator import Aggregator
from ovseg_cli.models.classifier import CLASSIFIER_DIRECTORY
from ovseg_cli.models.detector import DetectorNetwork
from ovseg_cli.models.device import choose_device
from ovseg_cli.models.folder import ModelFolder
from ovseg_cli.models.manifest import BUNDLED_AGGREGATOR, GRAPHS
from ovseg_cli.models.masker import Masker
from ovseg_cli.pipeline.inputs import find_one_source
from ovseg_cli.pipeline.remembering import decode_classes, decode_settings
from ovseg_cli.store.assets import find_asset
from ovseg_cli.store.fingerprints import Fingerprint, get_render_options
from ovseg_cli.store.output_directory import OutputDirectory
from ovseg_cli.tracking.engine import Engine
from ovseg_cli.tracking.keyframe import KeyframeModels
from ovseg_cli.tracking.propagation import Propagator
from ovseg_cli.tracking.propagators import make_propagator
from ovseg_cli.tracking.tracker import Tracker
from ovseg_cli.video.arrays import ArrayFrames
from ovseg_cli.video.frames import Frame
from ovseg_cli.video.prefetch import prefetched
from ovseg_cli.video.source import IMAGE_RATE


class Stream:
    """One video, given a frame at a time. No result depends on a later frame."""

    def __init__(self, engine: Engine, frame_rate: float) -> None:
        self._engine, self._frames = engine, ArrayFrames(frame_rate)

    def feed(self, image: np.ndarray) -> FinishedFrame:
        """`image` is (height, width, 3) RGB in uint8."""
        [result] = self._engine.step(self._frames.next(image))
        return result


class Segmenter:
    """Models load when the first clip needs them, so a run with nothing to do is quick."""

    def __init__(
        self,
        classes: str | Iterable[str | WantedClass] | Wanted,
        preset: str | Settings = Preset.BALANCED,
        *,
        models: ModelFolder | Path | str | None = None,
        device: str = "auto",
        aggregator: Path | None = None,
    ) -> None:
        """`preset` may be whole `Settings`. `models` is the folder of prepared models."""
        entries = classes.split(",") if isinstance(classes, str) else classes
        self.wanted = entries if isinstance(entries, Wanted) else Wanted.gather(entries)
        self.settings = preset if isinstance(preset, Settings) else Settings(preset=Preset(preset))
        if not isinstance(models, ModelFolder):
            models = ModelFolder(choose_device(device), Path(models) if models else None)
        self.models, self.aggregator = models, aggregator
        if self.settings.region is not None:
            check_region(self.settings.region)

    def segment(
        self, video: Path | str | Iterable[np.ndarray | Frame], frame_rate: float = IMAGE_RATE
    ) -> Iterator[FinishedFrame]:
        """A file, a folder of frames, or RGB arrays. It reads only as far ahead as it must."""
        if isinstance(video, Path | str):
            reader = replace(find_one_source(Path(video)), frame_rate=frame_rate).open()
            return self.new_engine().run(prefetched(reader))
        arrays = ArrayFrames(frame_rate)
        return self.new_engine().run(f if isinstance(f, Frame) else arrays.next(f) for f in video)

    def stream(self, frame_rate: float = IMAGE_RATE) -> Stream:
        settings = replace(self.settings, causal=True, interpolation=None)
        tracker = Tracker(self.keyframe_models, self.propagator, settings)
        return Stream(self.new_engine(tracker), frame_rate)

    def asking(self, wanted: Wanted, settings: Settings | None = None) -> Segmenter:
        """Another segmenter that shares this one's image models."""
        settings = settings or self.settings
        other = Segmenter(wanted, settings, models=self.models, aggregator=self.aggregator)
        other.detector_network = self.detector_network
        if settings.preset_config.masker_encoder == self.settings.preset_config.masker_encoder:
            other.masker = self.masker
        return other

    def derive(self, fingerprint: Fingerprint, out: OutputDirectory) -> Segmenter:
        """Return a segmenter with the classes and settings of a clip of `out`.

        The latest one is kept, and passes its image models on to the next.
        """
        latest = vars(self).get("_derived", self)
        for known in (self, latest):
            if known.fingerprint == fingerprint:
                return known
        aggregator = self.aggregator if fingerprint["custom_aggregator"] else None
        if fingerprint["custom_aggregator"] and not aggregator:
            aggregator = find_asset(out, fingerprint["aggregator"], "--aggregator")
        pairs = zip(self.fingerprint["classes"].values(), self.wanted.classes, strict=True)
        wanted = decode_classes(fingerprint, out, {repr(entry[:2]): own for entry, own in pairs})
        settings = decode_settings(fingerprint)
        other = type(self)(wanted, settings, models=self.models, aggregator=aggregator)
        for known in (self, latest):
            encoders = {each.settings.preset_config.masker_encoder for each in (known, other)}
            shared = {"detector_network", "masker"} if len(encoders) == 1 else {"detector_network"}
            vars(other).update({key: vars(known)[key] for key in shared & vars(known).keys()})
        self._derived = other
        return other

    def new_engine(self, tracker: Tracker | None = None) -> Engine:
        tracker = tracker or Tracker(self.keyframe_models, self.propagator, self.settings)
        return Engine(tracker, get_render_options(self.fingerprint), tuple(self.wanted.labels))

    @cached_property
    def fingerprint(self) -> Fingerprint:
        """All that labels depend on, besides the video. `store.fingerprints` compares them."""
        aggregator_digest = file_digest(self.aggregator or BUNDLED_AGGREGATOR)
        return {
            "ovseg": version("ovseg"),
            "classes": {
                entry.label: [
                    sorted(map(normalize_class_name, entry.prompts)),
                    [[file_digest(e.image), list(e.box_xywh or ())] for e in entry.examples],
                    entry.threshold,
                ]
                for entry in self.wanted.classes
            },
            "excluded": sorted(map(normalize_class_name, self.wanted.excluded)),
            "settings": json.loads(json.dumps(asdict(self.settings))),
            "models": [
                *(self.models.model_path(name).stem for name in GRAPHS),
                file_digest(*sorted(CLASSIFIER_DIRECTORY.glob("*.safetensors"))),
            ],
            "aggregator": aggregator_digest,
            "custom_aggregator": aggregator_digest != file_digest(BUNDLED_AGGREGATOR),
        }

    def __getstate__(self) -> dict[str, Any]:
        """A copy for another process loads its own models."""
        return {key: vars(self)[key] for key in ("wanted", "settings", "models", "aggregator")}

    def check(self) -> None:
        """Prepare the models, and refuse what loading them would, without the large ones."""
        _ = self.propagator
        self.models.prepare()
        if self.wanted.classes:  # otherwise each clip brings its own
            _ = self.vocabulary
        for entry in self.wanted.classes:
            for example in entry.examples:
                crop_example(example)

    def load(self) -> None:
        _ = self.propagator, self.keyframe_models

    @cached_property
    def keyframe_models(self) -> KeyframeModels:
        self.models.prepare()
        # Names first, so that the text encoder is gone before the image models arrive.
        vocabulary = self.vocabulary
        config = self.settings.preset_config
        detector = OpenVocabularyDetector(self.detector_network, vocabulary, config)
        return KeyframeModels(detector, self.masker)

    @cached_property
    def detector_network(self) -> DetectorNetwork:
        return DetectorNetwork(self.models.open("detector"))

    @cached_property
    def masker(self) -> Masker:
        graphs = self.settings.preset_config.masker_encoder, "masker_decoder"
        return Masker(*map(self.models.open, graphs))

    @cached_property
    def propagator(self) -> Propagator:
        path = self.aggregator or BUNDLED_AGGREGATOR
        return make_propagator(self.settings, lambda: Aggregator(path, self.models))

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.wanted, self.models)
