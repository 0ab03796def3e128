"""Codex."""

from collections.abc import Mapping
from pathlib import Path

from capsulekit.clients.client import Event, Installation, Moment, endings_of
from capsulekit.clients.command_hooks import CommandHookClient
from capsulekit.config.paths import URL_VARIABLE
from capsulekit.ledger.calls import Call, Ending
from capsulekit.readers import text_of

_PASSED_ON = ("CAPSULE_AGENT", URL_VARIABLE, "XDG_DATA_HOME")


class Codex(CommandHookClient):
    oldest_release = "0.145.0"  # a start hook right after compaction
    project_files = (".codex/hooks.json", ".codex/config.toml")
    user_files = ("hooks.json", "config.toml")
    shell_tool = "Bash"
    edit_tools = ("apply_patch",)
    helper_tools = ("spawn_agent", "collaborationspawn_agent")  # a hook gets the namespace joined to the name
    folder_variable = "CODEX_HOME"
    usual_folder = "~/.codex"
    transcript_pattern = "*sessions/**/rollout-*.jsonl*"
    users_instructions = "AGENTS.md"
    most_bytes = 9900
    session_variable = "CODEX_SESSION_ID"
    to_approve = (
        "Start `codex` here once, trust the project and approve each hook: `codex exec` skips unapproved ones silently."
    )
    to_approve_for_user = "Start `codex` once and approve each hook: `codex exec` skips unapproved ones silently."
    moments: Mapping[str, Moment] = {**CommandHookClient.moments, "SubagentStart": Moment.HELPER_START}

    def instructions(self, folder: Path) -> dict[Path, str]:
        found = super().instructions(folder)
        return {file: text for file, text in found.items() if not file.with_name("AGENTS.override.md").exists()}

    def server(self, installation: Installation, *, is_shared: bool) -> dict[str, object]:
        """It starts an MCP server with a few standard variables, and those that the server's entry names."""
        return super().server(installation, is_shared=is_shared) | {"env_vars": list(_PASSED_ON)}

    def ending(self, event: Event) -> Ending | None:
        """Only an MCP tool's is told. For the shell, the exit code is in the transcript alone."""
        response = event.payload.get("tool_response")
        if not response or not isinstance(response, dict):
            return None
        return Ending("error" if response.get("isError") else "ok", text_of(response.get("content") or response))

    def recorded_endings(self, call: Call) -> list[Ending]:
        from capsulekit.readers.codex import CodexReader

        return endings_of(call, CodexReader(calls={call.id: ""}))
