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

if TYPE_CHECKING:
    from capsulekit.config.schema import Config


class Essentials(NamedTuple):
    checksum: int  # of the file that they come from
    first_agent: str
    guards: Sequence[tuple[str, str, str | None]]  # the tool, key and match of each
    has_store_url: bool  # the URL itself may hold a password
    agents: Sequence[str]
    store_workspace: str | None

    @classmethod
    def of(cls, config: "Config", checksum: int = 0) -> "Essentials":
        return cls(
            checksum=checksum,
            first_agent=config.agent.name,
            guards=[(guard.tool, guard.key, guard.match) for guard in config.guard],
            has_store_url=config.store.url is not None,
            agents=config.agent.names,
            store_workspace=config.store.workspace,
        )

    @property
    def guarded_tools(self) -> list[str]:
        return [tool for tool, _, _ in self.guards]


def last_valid(paths: Paths, *, logs_a_fault: bool = True) -> Essentials:
    kept = _kept(paths)
    checksum = zlib.crc32(paths.config.read_bytes()) if paths.config.is_file() else -1
    if kept and kept.checksum == checksum:
        return kept
    return _renewed(paths, kept, checksum, logs_a_fault=logs_a_fault)


def _kept(paths: Paths) -> Essentials | None:
    with suppress(OSError, ValueError, TypeError):  # then it is made again
        return Essentials(*json.loads(_file(paths).read_bytes()))
    return None


def _renewed(paths: Paths, kept: Essentials | None, checksum: int, *, logs_a_fault: bool) -> Essentials:
    from capsulekit.config.parsing import parse
    from capsulekit.system import faults
    from capsulekit.system.files import make_private_folder, read_handwritten, replace

    try:
        essentials = Essentials.of(parse(read_handwritten(paths.config)), checksum)
    except BadInput as error:
        consequence = "the last valid guards apply" if kept else "no guard applies"
        if logs_a_fault:
            faults.log(paths.state, f"{consequence}, since {error}")
        return kept or Essentials.of(parse(""))
    with suppress(CapsuleError):  # a read-only folder costs each hook the parsing
        make_private_folder(paths.state)
        replace(_file(paths), json.dumps(essentials))
    return essentials


def _file(paths: Paths) -> Path:
    """Each worktree may have a `capsule.toml` of its own."""
    if paths.config.parent == paths.main:
        return paths.state / "guards.json"
    return paths.state / f"guards-{zlib.crc32(bytes(paths.config)):08x}.json"
