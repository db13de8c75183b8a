"""Class names in other tools' JSON, YAML and XML files."""

import json
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import yaml

from ovseg_cli.core.errors import OvsegError

# Ultralytics and Roboflow, COCO, CVAT, common usage, and Hugging Face.
_LIST_KEYS = ("names", "categories", "labels", "classes", "id2label")
_NAME_KEYS = ("name", "label", "title")


def parse_json_classes(text: str, path: Path) -> list[str]:
    try:
        return _extract_names(json.loads(text), path)
    except (json.JSONDecodeError, RecursionError) as error:
        raise OvsegError(f"{path} is not valid JSON: {error}") from error


def parse_yaml_classes(text: str, path: Path) -> list[str]:
    try:
        # This loader builds only strings, lists and dicts, so that `no` and `on` stay names.
        return _extract_names(yaml.load(text, yaml.BaseLoader), path)
    except (yaml.YAMLError, RecursionError) as error:
        raise OvsegError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error


def read_xml_classes(path: Path) -> list[str]:
    """From the header of CVAT's annotations, without reading the shapes."""
    with path.open("rb") as file:
        try:
            for _, element in ElementTree.iterparse(file):
                if element.tag == "labels":
                    # A skeleton's points are labels with a parent.
                    labels = (label for label in element if not label.findtext("parent"))
                    return [label.findtext("name", "") for label in labels]
        except ElementTree.ParseError as error:
            raise OvsegError(f"{path} is not valid XML: {error}") from error
    raise OvsegError(f"{path} has no <labels> element, as CVAT's annotations do")


def _extract_names(document: Any, path: Path) -> list[str]:
    if not isinstance(document, dict) or not (keys := [k for k in _LIST_KEYS if k in document]):
        return _parse_entries(document, path)
    names, *others = (_parse_entries(document[key], path) for key in keys)
    if any(other != names for other in others):
        raise OvsegError(f"{path} has different classes under {' and '.join(keys)}: keep one")
    if str(document.get("nc", len(names))) != str(len(names)):
        raise OvsegError(f"{path} has nc: {document['nc']}, but lists {len(names)} names")
    return names


def _parse_entries(entries: Any, path: Path) -> list[str]:
    """Accept a list of names or of objects, or a mapping between ids and names."""
    if isinstance(entries, dict):
        if all(str(key).isdecimal() for key in entries):
            entries = [entries[key] for key in sorted(entries, key=int)]
        elif all(isinstance(v, int | str) and str(v).isdecimal() for v in entries.values()):
            entries = sorted(entries, key=lambda name: int(entries[name]))
    if not isinstance(entries, list):
        raise OvsegError(
            f"{path} has no list of classes, at the top or under one of {', '.join(_LIST_KEYS)}"
        )
    objects = [entry for entry in entries if isinstance(entry, dict)]
    # Roboflow's COCO files begin with a category that is only the parent of the others.
    parents = {
        str(o.get("supercategory")) for o in objects if o.get("supercategory") != o.get("name")
    }
    names = []
    for number, entry in enumerate(entries, 1):
        name = entry
        if isinstance(entry, dict):
            name = next((entry[key] for key in _NAME_KEYS if key in entry), None)
            if (
                entry.get("supercategory") == "none"
                and entry.get("id") == 0
                and str(name) in parents
            ):
                continue
        if not isinstance(name, str) or not name.strip():
            raise OvsegError(f"entry {number} of the classes in {path} has no name")
        names.append(name)
    return names
