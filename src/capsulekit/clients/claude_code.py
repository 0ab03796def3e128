"""Claude Code."""

from collections.abc import Mapping

from capsulekit.clients.command_hooks import CommandHookClient
from capsulekit.clients.events import Answer, Event, Moment
from capsulekit.ledger.calls import Call, Ending


class ClaudeCode(CommandHookClient):
    hooks_file = ".claude/settings.json"
    mcp_file = ".mcp.json"
    shell_tool = "Bash"
    most_bytes = 9900
    instructs_summariser = True
    to_approve = "In Claude Code, trust this folder and allow the MCP server 'capsule' when asked."
    moments: Mapping[str, Moment] = {
        "SessionStart": Moment.START,
        "PreToolUse": Moment.BEFORE_CALL,
        "PostToolUse": Moment.AFTER_CALL,
        "PreCompact": Moment.COMPACTION,
        "Stop": Moment.END_OF_TURN,
        "PostToolUseFailure": Moment.AFTER_CALL,
    }

    def reply(self, event: Event, answer: Answer) -> str:
        """Before a compaction, the output itself is added to the summariser's instructions."""
        return answer.for_summariser or super().reply(event, answer)

    def ending(self, event: Event) -> Ending:
        from capsulekit.readers.content import text_of

        if event.name == "PostToolUseFailure":
            return Ending("error", str(event.payload.get("error")))
        response = event.payload.get("tool_response")
        if not isinstance(response, dict):
            return Ending("ok", text_of(response))
        is_unfinished = response.get("interrupted") or response.get("backgroundTaskId")
        outcome = "error" if is_unfinished or response.get("isError") else "ok"
        return Ending(outcome, text_of(response.get("stdout") or response.get("content") or response))

    def recorded_endings(self, call: Call) -> list[Ending]:
        from capsulekit.clients.transcript_lookup import endings_by_id
        from capsulekit.readers.claude_code import ClaudeCodeReader

        return endings_by_id(call, ClaudeCodeReader(calls={call.id: call.tool}))
