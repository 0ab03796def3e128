"""Gemini CLI."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from capsulekit.clients.client import Answer, Event, Moment, Payload
from capsulekit.clients.command_hooks import HOOK_SECONDS, CommandHookClient
from capsulekit.config.paths import Paths
from capsulekit.ledger.calls import Call, Ending, id_from_input
from capsulekit.readers import text_of
from capsulekit.readers.places import records_with
from capsulekit.sessions.instances import Start

_LONGEST_TOOL_NAME = 63


class Gemini(CommandHookClient):
    oldest_release = "0.26.0"  # hooks that are on by default
    project_files = user_files = (".gemini/settings.json", ".gemini/settings.json")
    shell_tool = "run_shell_command"
    edit_tools = ("replace", "write_file")
    folder_variable = "GEMINI_CLI_HOME"
    usual_folder = "~"
    instruction_files, users_instructions, importing = ("GEMINI.md",), ".gemini/GEMINI.md", ".*"
    timeout = HOOK_SECONDS * 1000
    marker_variable = "GEMINI_CLI"
    headless_flags = ("-p", "--prompt")
    to_approve = "In Gemini CLI, trust this folder."
    # Text from its start hook is lost after /clear, and costs a headless user their prompt on resume.
    moments: Mapping[str, Moment] = {
        "BeforeAgent": Moment.PROMPT,
        "BeforeTool": Moment.BEFORE_CALL,
        "AfterTool": Moment.AFTER_CALL,
        "PreCompress": Moment.COMPACTION,
        "AfterAgent": Moment.END_OF_TURN,
    }

    def transcripts(self) -> Iterator[tuple[Path, str]]:
        from capsulekit.clients.settings_files import read_settings

        projects = read_settings(self.folder / ".gemini/projects.json").get("projects", {})
        chats = ((self.folder / ".gemini/tmp" / name / "chats", folder) for folder, name in projects.items())
        return ((file, folder) for place, folder in chats for file in place.glob("session-*.json*"))

    def matcher(self, event: str, guarded_tools: str) -> str | None:
        if event == "PreCompress":
            return "manual"  # "auto" fires before every request, with nothing compressed
        return super().matcher(event, guarded_tools)

    def mcp_tool(self, server: str, tool: str) -> str:
        """As its `generateValidName` does: the prefix is not doubled, and a long name loses its middle."""
        name = f"{server}_{tool}"
        name = re.sub(r"[^a-zA-Z0-9_.:-]", "_", name if name.startswith("mcp_") else f"mcp_{name}")
        return name if len(name) <= _LONGEST_TOOL_NAME else f"{name[:30]}...{name[-30:]}"

    def event(self, payload: Payload) -> Event | None:
        event, told = super().event(payload), payload.get("mcp_context")
        if event and event.call and isinstance(told, dict) and told.get("server_name") and told.get("tool_name"):
            full_name = f"mcp__{told['server_name']}__{told['tool_name']}"
            return event._replace(call=event.call._replace(full_name=full_name))
        return event

    def reply(self, event: Event, answer: Answer) -> str:
        if answer.denial:
            return json.dumps({"decision": "deny", "reason": answer.denial})
        return super().reply(event, answer)

    def ending(self, event: Event) -> Ending:
        from capsulekit.readers.gemini import ending_told

        response = event.payload.get("tool_response")
        if not response or not isinstance(response, dict):
            return Ending("error", "")
        outcome, output = ending_told(event.payload["tool_name"], "success", text_of(response.get("llmContent")))
        return Ending("error" if response.get("error") else outcome, output)

    def recorded_endings(self, call: Call) -> list[Ending]:
        """Its hooks get no call id, so a call is known by its input."""
        from capsulekit.readers.gemini import ending_of

        endings = []
        for record in records_with('"toolCalls"', Path(call.transcript), call.offset):
            for made in record.get("toolCalls") or ():
                if id_from_input(made["name"], made.get("args")) == call.id and (ending := ending_of(made)):
                    endings.append(Ending(*ending))
        return endings

    def start_in(self, event: Event, paths: Paths) -> Start | None:
        return self.start_by_transcript(event, paths, b"<state_snapshot>", _is_summary)


def _is_summary(record: Payload) -> bool:
    is_typed, is_tool_output = "displayContent" in record, "functionResponse" in str(record)[:300]
    return record.get("type") == "user" and not is_typed and not is_tool_output
