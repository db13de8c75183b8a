"""Keeping URLs' credentials out of messages and files.

A password or token may be in the user information, the path or the query, so only the scheme, host
and port are ever shown.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from ovseg_cli.core.errors import OvsegError

# The second form is a URL that lost a slash, to a typing error or to path normalization.
_SCHEME = re.compile(r"[a-z][a-z0-9+]+://|\b(?:rt[sm]ps?|https?|srt):/", re.IGNORECASE)
_HOST_AND_PORT = re.compile(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+)(:\d+)?(?=[/?#]|\Z)")

_original_arguments: dict[str, str] = {}


def redact_url(text: str) -> str:
    """Cut the URL in `text`, if any, after its port. An ambiguous host is omitted too."""
    if not (scheme := _SCHEME.search(text)):
        return text
    prefix, remainder = text[: scheme.end()], text[scheme.end() :]
    before_at, _, after_at = remainder.rpartition("@")
    # After a slash, `@` may end a password that contains `/`, or be inside one in the path.
    is_ambiguous = re.search("[/?#]", before_at) and (
        "@" in before_at or _HOST_AND_PORT.match(before_at)
    )
    host = None if is_ambiguous else _HOST_AND_PORT.match(after_at)
    return prefix + (host[0] if host else "...")


def redact_arguments(arguments: Iterable[str]) -> list[str]:
    """Redact a command line before it is parsed, so that no message can quote a credential."""
    redacted_arguments = []
    for argument in arguments:
        redacted = redact_url(argument) if _is_url(argument) else argument
        _original_arguments[redacted] = argument
        redacted_arguments.append(redacted)
    return redacted_arguments


def restore_argument(argument: str) -> str:
    """Undo `redact_arguments`, for the code that connects to the URL."""
    return _original_arguments.get(argument, argument)


def parse_input_path(text: str) -> Path:
    """Reject a URL, which a later message about the path would otherwise quote in full."""
    if _is_url(text):
        raise OvsegError(f"{redact_url(text)} is a URL: give a file or a directory")
    return Path(text)


def _is_url(text: str) -> bool:
    return bool(_SCHEME.search(text)) and not os.path.lexists(text)
