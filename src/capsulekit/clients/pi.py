"""pi."""

import re
from pathlib import Path

from capsulekit.clients.client import Event, endings_of
from capsulekit.clients.plugin_hooks import PluginClient
from capsulekit.ledger.calls import Call, Ending


class Pi(PluginClient):
    oldest_release = "0.99.0"  # MCP servers
    shell_tool = "bash"
    folder_variable = "PI_CODING_AGENT_DIR"
    usual_folder = "~/.pi/agent"
    transcript_pattern = "sessions/*/*.jsonl"
    session_variable = "PI_SESSION_ID"
    headless_flags = ("-p", "--print")
    to_approve = "In pi, trust this folder, or give `pi -p` --approve: it skips the extension silently otherwise."

    def plugin_file(self, project: Path | None) -> Path:
        return (project / ".pi" if project else self.folder) / "extensions" / "capsule.js"

    def mcp_tool(self, server: str, tool: str) -> str:
        return re.sub(r"(?a)\W", "_", f"mcp__{server}__{tool}")

    def ending(self, event: Event) -> Ending:
        from capsulekit.readers.pi import ending_of

        result = event.payload["tool_response"]
        return Ending(*ending_of(result, result.get("isError")))

    def recorded_endings(self, call: Call) -> list[Ending]:
        from capsulekit.readers.pi import PiReader

        return endings_of(call, PiReader())
