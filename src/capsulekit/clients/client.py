"""What every client has: events and answers in terms that fit them all, and ways to install and to read its calls."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from capsulekit.config.paths import Paths
from capsulekit.errors import StoreError
from capsulekit.ledger.calls import Call, Ending, id_from_input
from capsulekit.readers import Message, Record, files_in
from capsulekit.readers.places import records_with
from capsulekit.sessions.instances import ALL_WRITTEN, Instance, Start, Unwritten
from capsulekit.system.files import make_private_folder, user_path
from capsulekit.system.processes import Process, ancestors
from capsulekit.system.worktrees import checkout_of
from capsulekit.text.cues import Deed
from capsulekit.text.markers import sender_of, without_private

if TYPE_CHECKING:  # readers need msgspec, which a tool hook does without, so clients import them where they are used
    from capsulekit.readers.reader import Reader

LEDGER_TOOL = "mcp__capsule__ledger"
_STARTS = {"resume": Start.RESUMED, "clear": Start.CLEARED, "compact": Start.COMPACTED}
_UNWRITTEN = ("last_assistant_message", "custom_instructions")
_ALSO_END_A_TURN = ("SessionEnd", "StopFailure")  # if a user adds them
LOOK_BACK = 2**18
_IMPORT = r"(?s)```.*?```|`[^`\n]*`|(?<!\S)@([\w./-]{1,200})"  # code has none
_IMPORT_DEPTH, _MOST_FILES = 3, 50

Payload = dict[str, Any]


class Moment(Enum):
    START = auto()  # of a session, or of what follows a compaction
    HELPER_START = auto()  # of a sub-agent
    PROMPT = auto()
    BEFORE_CALL = auto()
    AFTER_CALL = auto()
    COMPACTION = auto()  # just before one
    END_OF_TURN = auto()


class ToolCall(NamedTuple):
    id: str
    tool: str  # as the client spells it
    arguments: object
    command: str | None  # if the tool is the client's shell
    full_name: str | None = None  # as mcp__SERVER__TOOL, where the client tells the two apart


class Event(NamedTuple):
    name: str  # the client's own
    moment: Moment
    payload: Payload  # for the client alone to read
    folder: Path | None = None  # where the session works
    session: str | None = None
    transcript: Path | None = None
    call: ToolCall | None = None
    unwritten: Unwritten = ALL_WRITTEN
    prompt: str = ""  # if a person typed it
    ends_session: bool = False
    audience: str = ""  # a group or another person, whose memory is not the user's
    helper: str = ""  # the id of the sub-agent in which it happens


class Answer(NamedTuple):
    """At most one of these is given."""

    for_model: str = ""  # the wake text, a hint, a cue, or several
    for_user: str = ""
    denial: str = ""
    for_summariser: str = ""


class Installation(NamedTuple):
    """What `connect` asks a client to install."""

    hook: list[str]  # the launcher's arguments with which it takes a payload on its input, and prints the reply
    server: list[str]  # those with which it is the MCP server
    matcher: str  # a regular expression for the guarded tools; empty if there are none


class InstalledHook(NamedTuple):
    event: str
    moment: Moment | None
    command: list[str]
    matcher: str = ""  # a regular expression for the tools that it fires for; empty for all


class Client(ABC):
    """Unless it says otherwise, its events and payloads are Claude Code's, as those of most are."""

    name: str  # set by the catalog
    program = ""  # its command, if that is not its name
    oldest_release = ""  # that has all that we assume
    shell_tool: str
    other_shell_tools: Sequence[str] = ()
    edit_tools: Sequence[str] = ("edit", "write", "apply_patch")
    helper_tools: Sequence[str] = ()  # that start a sub-agent, if an event tells of its start
    mcp_spelling = "mcp__{server}__{tool}"
    folder_variable: str  # which moves its own folder
    usual_folder: str
    transcript_pattern = ""  # within its own folder
    instruction_files: Sequence[str] = ("AGENTS.md",)  # that it loads from a project's folders
    users_instructions = ""  # within its own folder
    importing = ""  # a regular expression for the names of those in which it follows an @path
    most_loaded = 2**15  # bytes of one such file
    to_approve: str  # what the user has to do after `connect`
    to_approve_for_user = "Sessions that start from now on are connected."  # and after `connect --user`
    most_bytes: int | None = None  # of injected text
    instructs_summariser = False
    reads_its_input_late = False  # a piped prompt, after its start hook
    keeps_hints = True  # in the context of later turns
    session_variable: str | None = None  # in which the programs that it starts find the session's id
    marker_variable: str | None = None  # for lack of that, one by which they know that it started them
    headless_flags: Sequence[str] = ()  # if its transcript does not say whether a person gave the prompt
    moments: Mapping[str, Moment] = {  # the events that we register
        "SessionStart": Moment.START,
        "UserPromptSubmit": Moment.PROMPT,
        "PreToolUse": Moment.BEFORE_CALL,
        "PostToolUse": Moment.AFTER_CALL,
        "PreCompact": Moment.COMPACTION,
        "Stop": Moment.END_OF_TURN,
    }

    @abstractmethod
    def new_files(self, project: Path | None, installation: Installation | None) -> dict[Path, str]:
        """The text of each file that has to change, empty to delete it. With no installation, ours is removed.

        With no project, these are the user's own settings.
        """

    @abstractmethod
    def installed_hooks(self, project: Path | None) -> list[InstalledHook]: ...

    @abstractmethod
    def reply(self, event: Event, answer: Answer) -> str:
        """What the hook prints."""

    @abstractmethod
    def ending(self, event: Event) -> Ending | None:
        """How a call ended, if the event after it tells."""

    @abstractmethod
    def recorded_endings(self, call: Call) -> list[Ending]:
        """What its transcript says of the call. The first ending that is not our own denial of a repeat counts."""

    @property
    def folder(self) -> Path:
        return settings_folder(self.folder_variable, self.usual_folder)

    def transcripts(self) -> Iterator[tuple[Path, str]]:
        """Those that it keeps for this user, each with the folder in which its session worked."""
        from capsulekit.readers.recognising import sessions_in

        for file in sorted(self.folder.glob(self.transcript_pattern)) if self.transcript_pattern else ():
            yield from sessions_in(file).items() if file.is_file() else ()

    def instructions(self, folder: Path) -> dict[Path, str]:
        """The files that it is sure to load for a session in that folder. In doubt, a memory is better said twice."""
        top = (checkout_of(folder) or folder).resolve()
        places = [each for each in (folder.resolve(), *folder.resolve().parents) if each.is_relative_to(top)]
        files = [place / name for place in places for name in self.instruction_files]
        files += [self.folder / self.users_instructions] if self.users_instructions else []
        loaded: dict[Path, str] = {}
        waiting = [(file, 0) for file in files]
        while waiting and len(loaded) < _MOST_FILES:
            named, depth = waiting.pop(0)
            file = Path(os.path.realpath(named))
            is_sure = depth == 0 or (depth <= _IMPORT_DEPTH and file.is_relative_to(top))  # others need approval
            if is_sure and file not in loaded and (text := start_of(file, self.most_loaded)):
                imports = re.findall(_IMPORT, text) if re.fullmatch(self.importing, named.name) else []
                loaded[file] = text
                waiting += [(file.parent / name, depth + 1) for name in imports if name]
        return loaded

    def adds_to_result(self, event: Event) -> bool:
        """Whether the text that this hook answers will reach the model beside the result of its call."""
        return True

    def before_which(self, guarded_tools: str) -> str:
        """A regular expression for the tools that a guard or a rule may stop, and those that start a sub-agent."""
        acting = "|".join((self.shell_tool, *self.other_shell_tools, *self.edit_tools, *self.helper_tools))
        return "|".join(filter(None, (guarded_tools, f"^({acting})$")))

    def mcp_tool(self, server: str, tool: str) -> str:
        """How it spells an MCP server's tool."""
        return self.mcp_spelling.format(server=server, tool=tool)

    def event(self, payload: Payload) -> Event | None:
        """None for an event that is nothing to us."""
        name = payload["hook_event_name"]
        moment = self.moments.get(name, Moment.END_OF_TURN if name in _ALSO_END_A_TURN else None)
        # A sub-agent's compaction comes with its parent's session and transcript.
        if moment is None or (payload.get("agent_id") and name in ("SessionStart", "PreCompact")):
            return None
        prompt = str(payload.get("prompt") or "") if moment is Moment.PROMPT else ""
        return Event(
            name=name,
            moment=moment,
            payload=payload,
            folder=_path(payload.get("cwd")),
            session=str(payload["session_id"]) if payload.get("session_id") else None,
            helper=str(payload.get("agent_id") or ""),
            transcript=_path(payload.get("transcript_path")),
            call=self._call(payload) if moment in (Moment.BEFORE_CALL, Moment.AFTER_CALL) else None,
            unwritten=Unwritten(*(without_private(str(payload.get(key) or "")) for key in _UNWRITTEN)),
            prompt="" if sender_of(prompt) else prompt,
            ends_session=name == "SessionEnd",
        )

    def started_in(self, event: Event) -> Path | None:
        """The folder that decides the session's project."""
        return event.folder

    def addressed(self, event: Event) -> Event:
        """With its audience, in a client that others than the user talk to. Its transcript is then theirs alone."""
        return event

    def start_in(self, event: Event, paths: Paths) -> Start | None:
        """How a new instance begins with this event, if one does. It is then given the wake text."""
        return _STARTS.get(str(event.payload.get("source")), Start.NEW) if event.moment is Moment.START else None

    def process(self) -> Process | None:
        """Its own process, as a hook finds it."""
        return next(ancestors(), None)

    def instance(self, event: Event) -> Instance:
        process = self.process()
        is_scripted = process is not None and any(word in self.headless_flags for word in process.arguments)
        return Instance(event.session, None, self.name, process and process.identity, is_scripted, event.transcript)

    def deed(self, event: Event, project: Path) -> Deed:
        assert event.call
        call, told = event.call, event.payload.get("tool_response")
        fields = call.arguments if isinstance(call.arguments, dict) else {"input": call.arguments}
        is_edit, is_shell = call.tool in self.edit_tools, call.command is not None
        folder = event.folder if event.folder and event.folder.is_relative_to(project) else Path()
        return Deed(
            tool=call.tool,
            command=call.command or "",
            files=[os.path.normpath(folder / path).removeprefix(f"{project}/") for path in files_in(fields)],
            is_edit=is_edit,
            text=_texts_in(fields) if is_edit or call.tool in self.helper_tools else str(fields.get("pattern", "")),
            error=_texts_in(event.payload.get("error") or (told.get("error") if isinstance(told, dict) else "")),
            output=_texts_in(told or event.payload.get("tool_result")) if is_shell else "",
        )

    def _call(self, payload: Payload) -> ToolCall:
        tool, arguments, command = payload["tool_name"], payload.get("tool_input"), None
        if tool in (self.shell_tool, *self.other_shell_tools):
            given = arguments.get("command") if isinstance(arguments, dict) else None
            command = " ".join(given) if isinstance(given, list) else str(given)
        return ToolCall(str(payload.get("tool_use_id") or id_from_input(tool, arguments)), tool, arguments, command)


def settings_folder(variable: str, usual: str) -> Path:
    return user_path(os.environ.get(variable) or usual)


def start_of(file: Path, most_bytes: int) -> str:
    """Its whole lines within that size, without the comments that some clients drop. Empty if it cannot be read."""
    if not (os.access(file, os.R_OK) and file.is_file()):
        return ""
    with file.open("rb") as opened:
        lines = opened.read(most_bytes)
    whole = lines if len(lines) < most_bytes else lines.rpartition(b"\n")[0]
    text = "\n".join(whole.decode("utf-8-sig", errors="replace").splitlines())
    return re.sub(r"(?ms)^<!--.*?(?:-->|\Z)", "", text)


def endings_of(call: Call, reader: "Reader", records: Iterable[Record] | None = None) -> list[Ending]:
    """The results that the reader finds for the call: in `records`, or else in the lines that name it."""
    if records is None:
        records = records_with(call.id, Path(call.transcript), max(call.offset - LOOK_BACK, 0))
    entries = (entry for record in records for entry in reader.read(0, record) if isinstance(entry, Message))
    results = (entry for entry in entries if entry.role == "result" and entry.call_id == call.id)
    return [Ending(result.kind or "error", result.text) for result in results]


def mark_fired(paths: Paths, client: Client, event: Event) -> None:
    folder = paths.state / "fired"
    with suppress(OSError, StoreError):  # only `doctor` misses it
        if not folder.is_dir():
            make_private_folder(paths.state)
            folder.mkdir(exist_ok=True)
        (folder / f"{client.name}.{event.name}").touch()


def last_fired(paths: Paths, client: Client) -> dict[str, float]:
    """By the event's name."""
    marks = (paths.state / "fired").glob(f"{client.name}.*")
    return {mark.name.partition(".")[2]: mark.stat().st_mtime for mark in marks}


def _path(written: object) -> Path | None:
    return Path(written) if isinstance(written, str) and written else None


def _texts_in(value: object) -> str:
    if isinstance(value, dict | list):
        return "\n".join(map(_texts_in, value.values() if isinstance(value, dict) else value))
    return value if isinstance(value, str) else ""
