"""Codex."""

from collections.abc import Mapping
from pathlib import Path

from capsulekit.clients.client import Installation
from capsulekit.clients.command_hooks import CommandHookClient
from capsulekit.clients.events import Event, Moment
from capsulekit.config.paths import URL_VARIABLE
from capsulekit.ledger.calls import Call, Ending

_PASSED_ON = ("CAPSULE_AGENT", URL_VARIABLE)


class Codex(CommandHookClient):
    hooks_file = ".codex/hooks.json"
    mcp_file = ".codex/config.toml"
    shell_tool = "Bash"
    most_bytes = 9900
    session_variable = "CODEX_SESSION_ID"
    to_approve = (
        "Start `codex` here once, trust the project and approve each hook: `codex exec` skips unapproved ones silently."
    )
    moments: Mapping[str, Moment] = {
        "SessionStart": Moment.START,
        "UserPromptSubmit": Moment.PROMPT,
        "PreToolUse": Moment.BEFORE_CALL,
        "PostToolUse": Moment.AFTER_CALL,
        "PreCompact": Moment.COMPACTION,
        "Stop": Moment.END_OF_TURN,
    }

    def new_files(self, project: Path, installation: Installation | None) -> dict[Path, str]:
        """It starts an MCP server with a few standard variables, and those that the server's entry names."""
        if installation:
            installation = installation._replace(server=installation.server | {"env_vars": list(_PASSED_ON)})
        return super().new_files(project, installation)

    def ending(self, event: Event) -> Ending | None:
        """Only an MCP tool's is told. For the shell, the exit code is in the transcript alone."""
        from capsulekit.readers.content import text_of

        response = event.payload.get("tool_response")
        if not response or not isinstance(response, dict):
            return None
        return Ending("error" if response.get("isError") else "ok", text_of(response.get("content") or response))

    def recorded_endings(self, call: Call) -> list[Ending]:
        from capsulekit.clients.transcript_lookup import endings_by_id
        from capsulekit.readers.codex import CodexReader

        return endings_by_id(call, CodexReader(calls={call.id: ""}))
