"""pi."""

import re
from collections.abc import Iterable
from pathlib import Path

from capsulekit.clients.client import settings_folder
from capsulekit.clients.events import Event
from capsulekit.clients.plugin_hooks import PluginClient
from capsulekit.ledger.calls import Call, Ending


class Pi(PluginClient):
    shell_tool = "bash"
    session_variable = "PI_SESSION_ID"
    headless_flags = ("-p", "--print")
    to_approve = (
        "In pi, trust this folder, or give `pi -p` the flag --approve: it skips the extension silently otherwise."
    )

    def plugin_file(self, project: Path | None) -> Path:
        return (project / ".pi" if project else _own_folder()) / "extensions" / "capsule.js"

    def transcripts(self) -> Iterable[tuple[Path, str]]:
        from capsulekit.clients.transcript_lookup import with_folders

        return with_folders(_own_folder().glob("sessions/*/*.jsonl"))

    def mcp_tool(self, server: str, tool: str) -> str:
        return re.sub(r"(?a)\W", "_", f"mcp__{server}__{tool}")

    def ending(self, event: Event) -> Ending:
        from capsulekit.readers.pi import ending_of

        result = event.payload["tool_response"]
        return Ending(*ending_of(result, result.get("isError")))

    def recorded_endings(self, call: Call) -> list[Ending]:
        from capsulekit.clients.transcript_lookup import endings_by_id
        from capsulekit.readers.pi import PiReader

        return endings_by_id(call, PiReader())


def _own_folder() -> Path:
    return settings_folder("PI_CODING_AGENT_DIR", "~/.pi/agent")
