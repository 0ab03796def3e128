"""Claude Code."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from capsulekit.clients.client import Answer, Event, Moment, endings_of, settings_folder, start_of
from capsulekit.clients.command_hooks import CommandHookClient
from capsulekit.ledger.calls import Call, Ending
from capsulekit.readers import text_of
from capsulekit.readers.places import records_with
from capsulekit.system.processes import Process, process
from capsulekit.system.worktrees import checkout_of, in_main_worktree


class ClaudeCode(CommandHookClient):
    program = "claude"
    oldest_release = "2.1.47"  # the reply in the payload of Stop
    project_files = (".claude/settings.json", ".mcp.json")
    user_files = ("settings.json", ".claude.json")
    shell_tool, other_shell_tools = "Bash", ("Monitor",)
    edit_tools, helper_tools = ("Edit", "MultiEdit", "Write", "NotebookEdit"), ("Agent", "Task")
    folder_variable = "CLAUDE_CONFIG_DIR"
    usual_folder = "~/.claude"
    transcript_pattern = "projects/*/*.jsonl"
    instruction_files, users_instructions = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"), "CLAUDE.md"
    importing, most_loaded = ".*", 2**17
    most_bytes = 9900
    instructs_summariser = reads_its_input_late = True
    session_variable = "CLAUDE_CODE_SESSION_ID"
    to_approve = "In Claude Code, trust this folder and allow the MCP server 'capsule' when asked."
    moments: Mapping[str, Moment] = {
        **CommandHookClient.moments,
        "SubagentStart": Moment.HELPER_START,
        "PostToolUseFailure": Moment.AFTER_CALL,
        "SessionEnd": Moment.END_OF_TURN,
    }

    def files(self, project: Path | None) -> list[Path]:
        hooks, servers = super().files(project)
        return [hooks, servers if project else settings_folder(self.folder_variable, "~") / servers.name]

    def started_in(self, event: Event) -> Path | None:
        """The event's own folder follows each `cd`, also into another project."""
        return Path(started) if (started := os.environ.get("CLAUDE_PROJECT_DIR")) else event.folder

    def instructions(self, folder: Path) -> dict[Path, str]:
        """With the start of its auto memory's index, which a repository's worktrees share."""
        project = re.sub(r"[^a-zA-Z0-9]", "-", str(in_main_worktree(checkout_of(folder) or folder)))
        index = self.folder / "projects" / project / "memory/MEMORY.md"
        is_on = not os.environ.get("CLAUDE_CODE_DISABLE_AUTO_MEMORY")
        return super().instructions(folder) | {index: "\n".join(start_of(index, 25_000).split("\n")[:200]) * is_on}

    def matcher(self, event: str, guarded_tools: str) -> str | None:
        """The end of a cleared session makes it the last one seen in its process, whatever happened before.

        Any end leaves in doubt the guarded calls that still run.
        """
        return "clear" if event == "SessionEnd" and not guarded_tools else super().matcher(event, guarded_tools)

    def process(self) -> Process | None:
        pid = os.environ.get("CLAUDE_PID", "")
        return process(int(pid)) if pid.isdecimal() else super().process()

    def reply(self, event: Event, answer: Answer) -> str:
        """Before a compaction, the output itself is added to the summariser's instructions."""
        return answer.for_summariser or super().reply(event, answer)

    def ending(self, event: Event) -> Ending | None:
        if event.name == "PostToolUseFailure":
            return Ending("error", str(event.payload.get("error")))
        if "tool_result" in event.payload:  # another client, which runs these hooks and has its own ways to fail
            return None
        response = event.payload.get("tool_response")
        if not isinstance(response, dict):
            return Ending("ok", text_of(response))
        if response.get("backgroundTaskId") or event.payload["tool_name"] == "Monitor":
            return Ending("started", "")
        outcome = "error" if response.get("interrupted") or response.get("isError") else "ok"
        return Ending(outcome, text_of(response.get("stdout") or response.get("content") or response))

    def recorded_endings(self, call: Call) -> list[Ending]:
        from capsulekit.readers.claude_code import ClaudeCodeReader

        reader = ClaudeCodeReader(calls={call.id: call.tool})
        endings = endings_of(call, reader)
        for task in list(reader.background):  # word of its end may name only the task
            again = ClaudeCodeReader(calls={call.id: call.tool})
            endings += endings_of(call, again, records_with(task, Path(call.transcript), call.offset))
        return endings
