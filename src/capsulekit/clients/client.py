"""What a client says of itself: how it installs, what its payloads mean, how it replies, and how a call ended."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from capsulekit.clients.events import Answer, Event, Moment, Payload
from capsulekit.config.paths import Paths
from capsulekit.ledger.calls import Call, Ending
from capsulekit.sessions.instances import Instance, Start
from capsulekit.system.files import user_path

if TYPE_CHECKING:
    from capsulekit.system.ancestors import Process


class Installation(NamedTuple):
    """What `connect` asks a client to install."""

    hook: list[str]  # the launcher's arguments with which it takes a payload on its input, and prints the reply
    server: list[str]  # those with which it is the MCP server
    guarded_tools: Sequence[str]  # as the client spells them

    @property
    def matcher(self) -> str:
        """For the guarded tools; empty if there are none."""
        patterns = sorted(set(map(_pattern, self.guarded_tools)))
        return f"^({'|'.join(patterns)})$" if patterns else ""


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
    to_approve_for_user = "Sessions that start from now on are connected."  # and after `connect --user`
    most_bytes: int | None = None  # of injected text
    instructs_summariser = False
    reads_its_input_late = False  # a piped prompt, after its start hook
    keeps_hints = True  # in the context of later turns
    session_variable: str | None = None  # in which the programs that it starts find the session's id
    marker_variable: str | None = None  # for lack of that, one by which they know that it started them
    headless_flags: Sequence[str] = ()  # if its transcript does not say whether a person gave the prompt

    @abstractmethod
    def new_files(self, project: Path | None, installation: Installation | None) -> dict[Path, str]:
        """The text of each file that has to change, empty to delete it. With no installation, ours is removed.

        With no project, these are the user's own settings.
        """

    @abstractmethod
    def installed_hooks(self, project: Path | None) -> list[InstalledHook]: ...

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

    def transcripts(self) -> Iterable[tuple[Path, str]]:
        """Those that it keeps for this user, each with the folder in which its session worked."""
        return ()

    def started_in(self, event: Event) -> Path | None:
        """The folder that decides the session's project."""
        return event.folder

    def other_spellings(self, server: str, tool: str) -> list[str]:
        """Further names under which that tool may reach a hook."""
        return []

    def start_in(self, event: Event, paths: Paths) -> Start | None:
        """How a new instance begins with this event, if one does. It is then given the wake text."""
        return Start.NEW if event.moment is Moment.START else None

    def process(self) -> "Process | None":
        """Its own process, as a hook finds it."""
        from capsulekit.system.ancestors import ancestors

        return next(ancestors(), None)

    def instance(self, event: Event, start: Start | None = None) -> Instance:
        process = self.process()
        is_scripted = process is not None and any(word in self.headless_flags for word in process.arguments)
        return Instance(event.session, start, self.name, process and process.identity, is_scripted)


def _pattern(tool: str) -> str:
    """Clients replace the characters in a name that their model's API refuses."""
    return re.sub(r"[^a-zA-Z0-9]", "[-_.:]", tool) if re.search(r"(?a)\W", tool) else tool


def settings_folder(variable: str, usual: str) -> Path:
    return user_path(os.environ.get(variable) or usual)
