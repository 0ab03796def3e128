"""The few settings that a tool hook needs, kept as JSON.

That spares the hook the libraries that check `capsule.toml`, and lets the last valid guards outlast a broken one.
"""

import json
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from capsulekit.config.paths import Paths
from capsulekit.errors import BadInput, CapsuleError
from capsulekit.system import faults
from capsulekit.system.files import make_private_folder, read_handwritten, replace

if TYPE_CHECKING:
    from capsulekit.config.schema import Config


class Essentials(NamedTuple):
    checksum: int  # of the file that they come from
    first_agent: str
    guards: Sequence[tuple[str, str, str | None]]  # the tool, key and match of each
    has_store_url: bool  # the URL itself may hold a password
    agents: Sequence[str]
    store_workspace: str | None
    unapproved: Sequence[str] = ()  # the tables that have changed, and are obeyed as they were
    gives_cues: bool = True
    holds_calls: bool = True

    @classmethod
    def of(cls, config: "Config", unapproved: Sequence[str] = (), checksum: int = 0) -> "Essentials":
        return cls(
            checksum=checksum,
            first_agent=config.agent.name,
            guards=[(guard.tool, guard.key, guard.match) for guard in config.guard],
            has_store_url=config.store.url is not None,
            agents=config.agent.names,
            store_workspace=config.store.workspace,
            unapproved=unapproved,
            gives_cues=config.memory.cues,
            holds_calls=config.memory.hold_calls,
        )

    @property
    def guarded_tools(self) -> list[str]:
        return [tool for tool, _, _ in self.guards]


def texts_of(paths: Paths) -> tuple[str, str]:
    """`capsule.toml` as it is, and as it was approved."""
    text = read_handwritten(paths.config)
    return text, read_handwritten(paths.approved_config) if _is_held(paths) else text


def obeyed(text: str, approved: str) -> "tuple[Config, list[str]]":
    """With the names of the tables that wait for approval."""
    from capsulekit.config.parsing import parse

    written = parse(text)
    config = written if text == approved else written.held_to(parse(approved))
    return config, config.tables_unlike(written)


def _is_held(paths: Paths) -> bool:
    return paths.is_held and paths.approved_config.exists()


def last_valid(paths: Paths, *, logs_a_fault: bool = True) -> Essentials:
    kept = None
    with suppress(OSError, ValueError, TypeError):  # then it is made again
        kept = Essentials(*json.loads(_file(paths).read_bytes()))
    checksum = zlib.crc32(paths.config.read_bytes()) if paths.config.is_file() else -1
    if _is_held(paths) and (approved := zlib.crc32(paths.approved_config.read_bytes())) != checksum:
        checksum += approved << 32
    if kept and kept.checksum == checksum:
        return kept
    try:
        essentials = Essentials.of(*obeyed(*texts_of(paths)), checksum)
    except BadInput as error:
        consequence = "the last valid guards apply" if kept else "no guard applies"
        if logs_a_fault:
            faults.log(paths.state, f"{consequence}, since {error}")
        return kept or Essentials.of(*obeyed("", ""))
    with suppress(CapsuleError):  # a read-only folder costs each hook the parsing
        make_private_folder(paths.state)
        replace(_file(paths), json.dumps(essentials))
    return essentials


def _file(paths: Paths) -> Path:
    """Each worktree may have a `capsule.toml` of its own."""
    if paths.config.parent == paths.main:
        return paths.state / "guards.json"
    return paths.state / f"guards-{zlib.crc32(bytes(paths.config)):08x}.json"
