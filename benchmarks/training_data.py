"""The public training set: `instances.json`, `images/`, `videos.json` and `videos/`."""

import json

# COCO's ids for CC BY, "no known copyright restrictions" and US government works.
PERMISSIVE_PHOTO_LICENCES = (4, 7, 8)


def read_clips(folder):
    return {f"{c['name']}.mp4": c for c in json.loads((folder / "videos.json").read_bytes())}


def permissive_names(folder):
    photos = json.loads((folder / "instances.json").read_bytes())["images"]
    names = {p["file_name"] for p in photos if p.get("license") in PERMISSIVE_PHOTO_LICENCES}
    clips = read_clips(folder)
    return names | {name for name, clip in clips.items() if clip["repo_licence"] != "none stated"}
