"""Track AP and HOTA, computed by TrackEval."""

import json
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as coco
from trackeval.datasets import BURST, YouTubeVIS
from trackeval.metrics import HOTA, TrackMAP
from trackeval.utils import TrackEvalException

from ovseg_cli.core.errors import OvsegError
from ovseg_cli.core.json_input import Json, explaining
from ovseg_cli.evaluation.predictions import check_tracks, read_predictions
from ovseg_cli.formats.benchmark import Benchmark

METRICS = ("AP", "AP50", "AP75", "HOTA", "DetA", "AssA")
YTVIS_TRACKS_PER_VIDEO_AND_CLASS = 100
BURST_COMMON_IDS = frozenset(
    map(
        int,
        """4 13 34 35 36 41 45 58 60 78 79 81 91 95 99 118 126 133 139 154 174 185 211 221 229 235
        237 276 299 347 371 382 392 428 429 452 475 480 502 544 579 621 625 642 699 714 717 729 747
        779 805 829 852 896 926 937 961 979 980 982 993 1001 1018 1038 1057 1091 1097 1099 1115 1117
        1122 1132 1135 1144 1155 1162 1215 1229""".split(),  # noqa: SIM905
    )
)
_TRACKER = "predictions"

Scores = dict[str, float]


class _CompressedYouTubeVIS(YouTubeVIS):
    def _prepare_gt_annotations(self) -> None:
        """TrackEval's own takes only uncompressed masks, and only with `areas`."""
        for track in self.gt_data["annotations"]:
            areas = [coco.area(mask) for mask in track["segmentations"] if mask]
            track["area"] = np.mean(areas) if areas else 0


def evaluate(truth_path: Path, predictions_path: Path) -> dict[str, Any]:
    """Percentages: `overall`, `groups` and `classes`. Classes without true tracks are left out."""
    truth, predictions = read_predictions(Benchmark.read(truth_path), predictions_path)
    with tempfile.TemporaryDirectory() as scratch, explaining(truth_path):
        try:
            open_dataset = _open_burst if truth.is_burst else _open_ytvis
            by_id = _score_classes(truth, open_dataset(truth, predictions, Path(scratch)))
        except TrackEvalException as error:
            raise OvsegError(f"TrackEval refuses these files: {error}") from error
    if not by_id:
        raise OvsegError(f"{truth_path} holds no track that can be scored")
    groups = defaultdict(list)
    for category in truth.document["categories"]:
        if category["id"] in by_id and (group := _get_group(truth, category)):
            groups[group].append(by_id[category["id"]])
    names = list(truth.class_names.values())
    return {
        "overall": _compute_mean(by_id.values()),
        "groups": {group: _compute_mean(groups[group]) for group in sorted(groups)},
        "classes": {
            name if names.count(name) == 1 else f"{name} ({number})": _compute_mean([by_id[number]])
            for number, name in truth.class_names.items()
            if number in by_id
        },
    }


def _get_group(truth: Benchmark, category: Json) -> str | None:
    if truth.is_burst:
        return "common" if category["id"] in BURST_COMMON_IDS else "uncommon"
    if "partition" in category:  # LV-VIS
        return "base" if category["partition"] < 2 else "novel"
    return None


def _compute_mean(rows: Iterable[Scores]) -> Scores:
    means = np.mean([[row[metric] for metric in METRICS] for row in rows], axis=0)
    return {
        metric: round(100 * float(mean), 2) for metric, mean in zip(METRICS, means, strict=True)
    }


def _write_trackeval_inputs(
    directory: Path, truth: Json, predictions: Any, subdirectory: str
) -> dict[str, Any]:
    """TrackEval reads only from its own arrangement of directories."""
    paths = (
        directory / "truth" / subdirectory,
        directory / "results" / subdirectory / _TRACKER / "data",
    )
    for path, document in zip(paths, (truth, predictions), strict=True):
        path.mkdir(parents=True)
        (path / "data.json").write_text(json.dumps(document), encoding="ascii")
    return {
        "GT_FOLDER": f"{directory}/truth/",
        "TRACKERS_FOLDER": f"{directory}/results/",
        "SPLIT_TO_EVAL": "all",
        "PRINT_CONFIG": False,
    }


def _open_ytvis(truth: Benchmark, predictions: Any, directory: Path) -> Any:
    categories = truth.document["categories"]
    ignores_crowds = not any("partition" in category for category in categories)  # LV-VIS does not
    tracks = [
        track | {"id": number, "iscrowd": ignores_crowds and track.get("iscrowd", 0)}
        for number, track in enumerate(
            check_tracks(truth, truth.document.get("annotations") or [], need_scores=False), 1
        )
    ]
    scored = sorted({track["category_id"] for track in tracks})
    # Ids serve as names, since real names may repeat.
    named = {"categories": [{"id": number, "name": str(number)} for number in scored]}
    document = truth.document | named | {"annotations": tracks}
    return _CompressedYouTubeVIS(
        _write_trackeval_inputs(directory, document, predictions, "youtube_vis_all")
    )


def _open_burst(truth: Benchmark, predictions: Any, directory: Path) -> Any:
    dataset = BURST(_write_trackeval_inputs(directory, truth.document, predictions, ""))
    table = {category["id"]: category for category in dataset.gt_data["categories"]}
    for number in {track["category_id"] for track in dataset.gt_data["tracks"]}:
        known = table.get(number, {"name": "", "synonyms": []})
        if truth.class_names.get(number) not in (known["name"], *known["synonyms"]):
            raise OvsegError(
                f"{truth.path} does not number its classes as BURST does (id {number} is "
                f"{known['name']!r} there): score the YouTube-VIS files instead"
            )
    return dataset


def _score_classes(truth: Benchmark, dataset: Any) -> dict[int, Scores]:
    cap = 0 if truth.is_burst else YTVIS_TRACKS_PER_VIDEO_AND_CLASS
    ranges = {"USE_AREA_RANGES": False, "USE_TIME_RANGES": False}
    track_ap = TrackMAP(ranges | {"MAX_DETECTIONS": cap, "PRINT_CONFIG": False})
    hota = HOTA()
    results: dict[str, tuple[Json, Json]] = defaultdict(lambda: ({}, {}))
    for sequence in dataset.seq_list:
        raw = dataset.get_raw_seq_data(_TRACKER, sequence)
        for name, number in dataset.class_name_to_class_id.items():
            # With a thousand classes, nearly every pair of video and class is empty.
            if raw["classes_to_gt_tracks"][number] or raw["classes_to_dt_tracks"][number]:
                data = dataset.get_preprocessed_seq_data(raw, name)
                results[name][0][sequence] = track_ap.eval_sequence(data)
                results[name][1][sequence] = hota.eval_sequence(data)
    scores = {}
    for name, (matches, associations) in results.items():
        precision = track_ap.combine_sequences(matches)["AP_all"]
        if precision[0] >= 0:  # else all its true tracks are crowds
            combined = hota.combine_sequences(associations)
            values = precision.mean(), precision[0], precision[5]
            values += tuple(combined[metric].mean() for metric in METRICS[3:])
            scores[dataset.class_name_to_class_id[name]] = dict(zip(METRICS, values, strict=True))
    return scores
