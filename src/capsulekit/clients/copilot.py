"""GitHub Copilot CLI. Under Claude Code's names for the events, it also gives that client's names for its tools."""

import json
from collections.abc import Mapping
from pathlib import Path

from capsulekit.clients.client import LOOK_BACK, Answer, Event, Moment, Payload, endings_of
from capsulekit.clients.command_hooks import CommandHookClient
from capsulekit.config.paths import Paths
from capsulekit.ledger.calls import Call, Ending, id_from_input
from capsulekit.readers import text_of
from capsulekit.readers.places import records_with
from capsulekit.sessions.instances import Start

_COMPACTED = "session.compaction_complete"


class Copilot(CommandHookClient):
    oldest_release = "1.0.88"  # start texts of several hooks are joined
    project_files = (".github/hooks/capsule.json", ".github/mcp.json")
    user_files = ("hooks/capsule.json", "mcp-config.json")
    shell_tool = "Bash"
    edit_tools, helper_tools = ("Edit", "Write"), ("Agent",)
    mcp_spelling = "{server}-{tool}"
    folder_variable = "COPILOT_HOME"
    usual_folder = "~/.copilot"
    transcript_pattern = "session-state/*/events.jsonl"
    instruction_files = ("AGENTS.md", "CLAUDE.md", "GEMINI.md", ".github/copilot-instructions.md")
    importing = "(AGENTS|CLAUDE).md"
    session_variable = "COPILOT_AGENT_SESSION_ID"
    headless_flags = ("-p", "--prompt")
    to_approve = "In Copilot CLI, trust this folder."
    moments: Mapping[str, Moment] = {**CommandHookClient.moments, "PostToolUseFailure": Moment.AFTER_CALL}

    def event(self, payload: Payload) -> Event | None:
        """A sub-agent has a session id, a prompt and a stop of its own. Its start event has no name."""
        session = payload.get("parent_agent_id") or payload.get("session_id")
        transcript = str(self.folder / f"session-state/{session}/events.jsonl")
        event = super().event({"hook_event_name": "", "transcript_path": transcript, **payload, "session_id": session})
        if event and event.helper and not event.call:
            return event._replace(moment=Moment.HELPER_START) if event.moment is Moment.PROMPT else None
        return event

    def start_in(self, event: Event, paths: Paths) -> Start | None:
        seen = self.start_by_transcript(
            event, paths, _COMPACTED.encode(), lambda record: record["type"] == _COMPACTED and record["data"]["success"]
        )
        return super().start_in(event, paths) or (seen if seen is Start.COMPACTED else None)

    def reply(self, event: Event, answer: Answer) -> str:
        return json.dumps({"additionalContext": answer.for_model}) if answer.for_model else super().reply(event, answer)

    def ending(self, event: Event) -> Ending:
        from capsulekit.readers.copilot import ending_of

        result = event.payload.get("tool_result") or {}
        output = text_of(result.get("text_result_for_llm") or event.payload.get("error"))
        is_shell = event.payload["tool_name"] == self.shell_tool
        return Ending(*ending_of(output, is_success=result.get("result_type") == "success", is_shell=is_shell))

    def recorded_endings(self, call: Call) -> list[Ending]:
        """Its hooks get no call id, so a call is known by its input."""
        from capsulekit.readers.copilot import CopilotReader

        transcript = Path(call.transcript)
        starts = records_with('"type":"tool.execution_start"', transcript, max(call.offset - LOOK_BACK, 0))
        same = [each["data"] for each in starts if id_from_input(call.tool, each["data"].get("arguments")) == call.id]
        reader = CopilotReader(calls={each["toolCallId"]: each["toolName"] for each in same})
        later = list(records_with('"type"', transcript, call.offset))
        return [ending for each in same for ending in endings_of(call._replace(id=each["toolCallId"]), reader, later)]
