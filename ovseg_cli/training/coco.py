"""Reading COCO instance annotations."""

from collections import defaultdict
from pathlib import Path

from ovseg_cli.core.json_input import Json, class_name, compressed_mask, explaining, read_json


def read_coco(path: Path) -> dict[str, list[tuple[str, Json]]]:
    """Each image's file name with its (label, compressed RLE) pairs; crowds are left out."""
    dataset, objects = read_json(path), defaultdict(list)
    with explaining(path, "COCO instances"):
        labels = {category["id"]: class_name(category) for category in dataset["categories"]}
        images = {image["id"]: image for image in dataset["images"]}
        for entry in dataset["annotations"]:
            if entry.get("segmentation") and not entry.get("iscrowd"):
                image = images[entry["image_id"]]
                mask = compressed_mask(entry["segmentation"], image["height"], image["width"])
                objects[image["file_name"]].append((labels[entry["category_id"]], mask))
    return objects
