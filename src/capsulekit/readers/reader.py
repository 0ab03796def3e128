"""What a transcript format provides."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar

from msgspec import Struct

from capsulekit.readers import Entry, Origin


class Reader(Struct):
    """Its fields are its state, which is stored between two reads of a growing file."""

    client: ClassVar[str | None] = None  # the one that writes this format
    reads_json: ClassVar[bool] = True  # else each record is a line of text
    tool_kinds: ClassVar[Mapping[str, str]] = {}  # the client's own tools; `tool_calls.call` has the kinds
    side_folders: ClassVar[tuple[str, ...]] = ()  # that the client keeps among its transcripts, and that hold none

    @staticmethod
    def origin(record: Any, path: Path) -> Origin | None:
        """None unless the file is in this format. `record` is one of its first, or for text, the start of the file."""
        raise NotImplementedError

    def read(self, line: int, record: Any) -> Iterable[Entry]:
        raise NotImplementedError

    def flush(self) -> Iterable[Entry]:
        """What it held back, at the end of the file."""
        return ()

    def sub_agent_files(self, path: Path, session: str) -> list[Path]:
        """The transcripts of the sub-agents of the session that it has read from `path`."""
        return []


def is_uuid(name: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", name))


def files_in_session_folder(path: Path, session: str) -> list[Path]:
    """Those in a folder beside the transcript that has its session's id for a name."""
    return sorted((path.parent / session).rglob("*.jsonl")) if is_uuid(session) else []
