"""What a client says of itself: how it installs, what its payloads mean, how it replies, and how a call ended."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from capsulekit.clients.events import Answer, Event, Moment, Payload
from capsulekit.config.paths import Paths
from capsulekit.ledger.calls import Call, Ending


class Installation(NamedTuple):
    """What `connect` asks a client to install."""

    hook: list[str]  # the command that takes a payload on its input, and prints the reply
    server: dict[str, object]  # the MCP server's `command`, `args` and `env`
    guarded_tools: Sequence[str]  # as the client spells them


class InstalledHook(NamedTuple):
    event: str
    moment: Moment | None
    command: list[str]
    matcher: str = ""  # a regular expression for the tools that it fires for; empty for all


class Client(ABC):
    """Its hooks may be commands in a settings file, or a plugin that starts `capsule hook` for each event."""

    name: str  # set by the catalog
    shell_tool: str
    to_approve: str  # what the user has to do after `connect`
    most_bytes: int | None = None  # of injected text
    instructs_summariser = False

    @abstractmethod
    def new_files(self, project: Path, installation: Installation | None) -> dict[Path, str]:
        """The text of each file that has to change, empty to delete it. With no installation, ours is removed."""

    @abstractmethod
    def installed_hooks(self, project: Path) -> list[InstalledHook]: ...

    @abstractmethod
    def mcp_tool(self, server: str, tool: str) -> str:
        """How it spells an MCP server's tool."""

    @abstractmethod
    def event(self, payload: Payload) -> Event | None:
        """None for an event that is nothing to us."""

    @abstractmethod
    def reply(self, event: Event, answer: Answer) -> str:
        """What the hook prints."""

    @abstractmethod
    def ending(self, event: Event) -> Ending | None:
        """How a call ended, if the event after it tells."""

    @abstractmethod
    def recorded_endings(self, call: Call) -> list[Ending]:
        """What its transcript says of the call. The first that is not our own denial of a repeat counts."""

    def other_spellings(self, server: str, tool: str) -> list[str]:
        """Further names under which that tool may reach a hook."""
        return []

    def needs_wake_text(self, event: Event, paths: Paths) -> bool:
        return event.moment is Moment.START
