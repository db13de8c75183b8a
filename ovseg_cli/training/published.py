"""The pinned checkpoints as transformers models."""

from typing import Any

from ovseg_cli.models.manifest import CHECKPOINTS


def load_published(model_class: Any, checkpoint: str) -> Any:
    source = CHECKPOINTS[checkpoint]
    return model_class.from_pretrained(source.repository, revision=source.revision)
