"""Claude Code."""

import os
from collections.abc import Mapping
from pathlib import Path

from capsulekit.clients.client import endings_of, settings_folder
from capsulekit.clients.command_hooks import CommandHookClient
from capsulekit.clients.events import Answer, Event, Moment, Payload
from capsulekit.ledger.calls import Call, Ending
from capsulekit.readers import text_of
from capsulekit.system.processes import Process, process


class ClaudeCode(CommandHookClient):
    program = "claude"
    oldest_release = "2.1.47"  # the reply in the payload of Stop
    hooks_file = ".claude/settings.json"
    mcp_file = ".mcp.json"
    shell_tool = "Bash"
    folder_variable = "CLAUDE_CONFIG_DIR"
    usual_folder = "~/.claude"
    transcript_pattern = "projects/*/*.jsonl"
    most_bytes = 9900
    instructs_summariser = reads_its_input_late = True
    session_variable = "CLAUDE_CODE_SESSION_ID"
    to_approve = "In Claude Code, trust this folder and allow the MCP server 'capsule' when asked."
    moments: Mapping[str, Moment] = {
        **CommandHookClient.moments,
        "PostToolUseFailure": Moment.AFTER_CALL,
        "SessionEnd": Moment.END_OF_TURN,
    }

    def user_files(self) -> tuple[Path, Path]:
        return self.folder / "settings.json", settings_folder(self.folder_variable, "~") / ".claude.json"

    def started_in(self, event: Event) -> Path | None:
        """The event's own folder follows each `cd`, also into another project."""
        return Path(started) if (started := os.environ.get("CLAUDE_PROJECT_DIR")) else event.folder

    def matcher(self, event: str, guarded_tools: str) -> str | None:
        """The end of a cleared session makes it the last one seen in its process, whatever happened before."""
        return "clear" if event == "SessionEnd" else super().matcher(event, guarded_tools)

    def event(self, payload: Payload) -> Event | None:
        """A background agent's report comes as a prompt too."""
        event = super().event(payload)
        return None if event and event.prompt.startswith("<task-notification>") else event

    def process(self) -> Process | None:
        pid = os.environ.get("CLAUDE_PID", "")
        return process(int(pid)) if pid.isdecimal() else super().process()

    def reply(self, event: Event, answer: Answer) -> str:
        """Before a compaction, the output itself is added to the summariser's instructions."""
        return answer.for_summariser or super().reply(event, answer)

    def ending(self, event: Event) -> Ending:
        if event.name == "PostToolUseFailure":
            return Ending("error", str(event.payload.get("error")))
        response = event.payload.get("tool_response")
        if not isinstance(response, dict):
            return Ending("ok", text_of(response))
        is_unfinished = response.get("interrupted") or response.get("backgroundTaskId")
        outcome = "error" if is_unfinished or response.get("isError") else "ok"
        return Ending(outcome, text_of(response.get("stdout") or response.get("content") or response))

    def recorded_endings(self, call: Call) -> list[Ending]:
        from capsulekit.readers.claude_code import ClaudeCodeReader

        return endings_of(call, ClaudeCodeReader(calls={call.id: call.tool}))
