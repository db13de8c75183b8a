"""The exports of one directory: which are outdated, and replacing them."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from importlib import import_module
from pathlib import Path

from ovseg_cli.core.files import value_digest
from ovseg_cli.formats.dataset import Dataset, get_version
from ovseg_cli.formats.options import ExportOptions
from ovseg_cli.formats.split import SUBSETS, VAL
from ovseg_cli.pipeline.legacy_exports import identify_export_files
from ovseg_cli.store.export_records import FILE_NAME, ExportRecord, ExportRecords, SplitRecord
from ovseg_cli.store.format_names import SPLIT_FORMATS, YOLO_FORMATS
from ovseg_cli.store.index import Index
from ovseg_cli.store.managed_output import ManagedOutput
from ovseg_cli.store.output_directory import OutputDirectory
from ovseg_cli.store.variant_directory import VariantDirectory

# The signature of an export that must be written even if it is absent, because ovseg removed it or
# was interrupted while replacing it. 0.2.0 used both values.
INCOMPLETE, REMOVED = "", "removed"
REMOVED_CLIP = "(a removed clip)"  # stands in `ExportOptions.clips`, where none would mean all


class ExportDirectory:
    """The output directory, or a variant of it. The caller holds its lock to change it."""

    def __init__(
        self, directory: OutputDirectory, index: Index, parent: ExportDirectory | None = None
    ) -> None:
        self.directory, self._index, self._parent = directory, index, parent
        self._outputs: dict[str, ManagedOutput] = {}
        self._legacy_exports = {} if parent else index.exports
        self._legacy_names = {*index.clips, *(e.listing.name for e in index.clips.values())}
        if isinstance(directory, VariantDirectory):
            self.records_path = directory.state_directory / FILE_NAME
        else:
            self.records_path = directory.store_directory / FILE_NAME
        if self.records_path.exists():
            self.records = ExportRecords.load(self.records_path)
        else:
            exports = self._legacy_exports.items()
            self.records = ExportRecords(
                {
                    name: ExportRecord(old.options, old.signature, old.notes)
                    for name, old in exports
                },
                self._recover_split(),
            )

    @property
    def split(self) -> SplitRecord:
        """A variant shares its parent's split, unless it was given one."""
        if self._parent and not self.records.split.is_given:
            return self._parent.split
        return self.records.split

    def save_records(self) -> None:
        if self._parent:
            self._parent.save_records()
        self.records.save(self.records_path)

    def forget_deleted_exports(self) -> None:
        self.records.exports = {
            name: record
            for name, record in self.records.exports.items()
            if record.signature in (INCOMPLETE, REMOVED) or self.get_output(name).exists()
        }

    def get_recorded_options(self) -> dict[str, ExportOptions]:
        """Return each export's options, with its clips' current names."""
        names, recorded = {e.listing.id: name for name, e in self._index.clips.items()}, {}
        for name, record in self.records.exports.items():
            options = ExportOptions(**record.options)
            clips = tuple(names.get(clip_id, REMOVED_CLIP) for clip_id in record.clip_ids)
            recorded[name] = replace(options, clips=clips)
        return recorded

    def compute_signature(
        self, name: str, options: ExportOptions, store_stamps: Mapping[str, str]
    ) -> str:
        index, selected_names = self._index, set(options.clips)
        clips = [
            (clip_name, vars(index.clips[clip_name].listing), stamp)
            for clip_name, stamp in store_stamps.items()
            if not selected_names or clip_name in selected_names
        ]
        # An automatic split only grows, with the clips.
        is_given = self.split.is_given and name in SPLIT_FORMATS
        given = is_given and sorted(key for key, s in self.split.subsets.items() if s == VAL)
        contents = asdict(index.classes), index.split, get_version(), clips, given
        return value_digest([contents, asdict(options)])

    def is_current(self, name: str, signature: str) -> bool:
        record, output = self.records.exports.get(name), self.get_output(name)
        if is_current := bool(record and record.signature == signature and output.is_unmodified()):
            output.refresh_stamps()
        return is_current

    def write_export(
        self, name: str, dataset: Dataset, signature: str, *, keep_previous: bool
    ) -> None:
        output, old_record = self.get_output(name), self.records.exports.get(name)
        writer = import_module(f"ovseg_cli.formats.{name.replace('-', '_')}")
        with output.stage() as (partial, manifest):

            def reuse_image(path: Path, origin: str) -> bool:
                path.parent.mkdir(parents=True, exist_ok=True)
                return output.keep_file(path.relative_to(partial).as_posix(), origin, manifest)

            dataset.reuse_image = reuse_image
            writer.write(dataset, partial)
        if not self.directory.overwrite and (conflict := output.find_conflict(manifest)):
            output.discard_staged()
            self.directory.require_overwrite(f"{conflict} differs from what ovseg would write")
        # Recorded first, so that the next export knows the format after an interruption.
        record = self._record_incomplete(
            name, dataset.options, old_record.notes if old_record else []
        )
        if name in YOLO_FORMATS:
            # Ultralytics validates these by the labels' sizes, which a correction may not change.
            for subset in SUBSETS:
                (output.target / "labels" / f"{subset}.cache").unlink(missing_ok=True)
        output.commit(manifest, keep_previous=keep_previous)
        record.signature, record.notes = signature, dataset.notes

    def delete_export(
        self, name: str, options: ExportOptions, notes: list[str], *, keep_previous: bool
    ) -> None:
        """Its options are kept, so it is written again when there is something to export."""
        self._record_incomplete(name, options, notes)
        self.get_output(name).delete(keep_previous=keep_previous)

    def get_output(self, name: str) -> ManagedOutput:
        if name not in self._outputs:
            output = ManagedOutput(self.directory, self.directory.export(name))
            if not output.has_manifest and not self._parent:
                legacy = self._legacy_exports.get(name)
                digests, clip_names = legacy.digests if legacy else (), self._legacy_names
                output.adopt_files(identify_export_files(name, output.target, clip_names, digests))
                if legacy:
                    output.save_manifest()
            self._outputs[name] = output
        return self._outputs[name]

    def _record_incomplete(
        self, name: str, options: ExportOptions, notes: list[str]
    ) -> ExportRecord:
        entries = self._index.clips
        clip_ids = [entries[clip].listing.id if clip in entries else -1 for clip in options.clips]
        record = ExportRecord(asdict(options), INCOMPLETE, notes, clip_ids)
        self.records.exports[name] = record
        self.save_records()
        return record

    def _recover_split(self) -> SplitRecord:
        """Keep the split of a `yolo` export that has no record, such as one written by 0.2.0."""
        record = SplitRecord()
        for subset in reversed(SUBSETS):  # a clip that is in both is for training
            paths = (self.directory.export("yolo") / "labels" / subset).glob("*_*.txt")
            for name in sorted({path.stem.rpartition("_")[0] for path in paths}):
                if (entry := self._index.clips.get(name)) and entry.digest:
                    record.subsets[entry.digest] = subset
        return record
