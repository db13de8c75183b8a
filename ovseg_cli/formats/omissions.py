"""Objects that an export leaves unlabelled, which a trainer would learn as background."""

from ovseg_cli.formats.dataset import Dataset
from ovseg_cli.formats.wording import format_count, format_names


def describe_omissions(dataset: Dataset) -> list[str]:
    track_count = affected_image_count = empty_image_count = 0
    searched_classes = {}
    for clip in dataset.iter_clips():
        searched_classes[clip.name] = clip.store.facts.classes
        if removed_ids := clip.unfiltered_tracks.keys() - clip.tracks.keys():
            affected_indices: set[int] = set()
            labelled_indices: set[int] = set()
            for index, _, mask in clip.store.scan(clip.indices):
                if mask:
                    is_removed = mask.track_id in removed_ids
                    (affected_indices if is_removed else labelled_indices).add(index)
            track_count += len(removed_ids)
            affected_image_count += len(affected_indices)
            empty_image_count += len(affected_indices - labelled_indices)
    notes = _describe_unsearched_classes(searched_classes, dataset.options.classes)
    if track_count:
        notes.insert(
            0,
            f"the filters remove {format_count(track_count, 'track')}, leaving a known object "
            f"unlabelled in {format_count(affected_image_count, 'image')}, "
            f"{empty_image_count:,} of them with no label at all",
        )
    return notes


def _describe_unsearched_classes(
    searched_classes: dict[str, list[str]], exported_classes: tuple[str, ...]
) -> list[str]:
    """`searched_classes` maps each clip's name to the classes that it was labelled for."""
    all_classes = {label for labels in searched_classes.values() for label in labels}
    if exported_classes:
        all_classes &= set(exported_classes)
    missing = {name: all_classes.difference(labels) for name, labels in searched_classes.items()}
    if not (clip_names := [name for name, labels in missing.items() if labels]):
        return []
    labels = sorted(set().union(*missing.values()))
    return [
        f"{format_count(len(clip_names), 'clip')} ({format_names(clip_names)}) had no search for "
        f"all of {format_names(labels)}, so such objects are unlabelled there"
    ]
