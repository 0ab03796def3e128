"""OpenCode."""

import json
from collections.abc import Mapping
from pathlib import Path

from capsulekit.clients.client import Event, Moment, settings_folder
from capsulekit.clients.plugin_hooks import PluginClient
from capsulekit.ledger.calls import Call, Ending
from capsulekit.readers import text_of


class OpenCode(PluginClient):
    oldest_release = "1.2.0"  # sessions in SQLite
    shell_tool, helper_tools = "bash", ("task",)
    mcp_spelling = "{server}_{tool}"
    folder_variable = "XDG_DATA_HOME"
    usual_folder = "~/.local/share"
    transcript_pattern = "opencode/opencode.db"
    instructs_summariser = True
    session_variable = "OPENCODE_SESSION_ID"  # our plugin sets it
    headless_flags = ("run",)
    to_approve = "Start OpenCode again if it is running."
    moments: Mapping[str, Moment] = {**PluginClient.moments, "SubagentStart": Moment.HELPER_START}

    def plugin_file(self, project: Path | None) -> Path:
        folder = project / ".opencode" if project else settings_folder("XDG_CONFIG_HOME", "~/.config") / "opencode"
        return folder / "plugins" / "capsule.js"

    def ending(self, event: Event) -> Ending:
        """A shell's result has an `output`, and an MCP tool's a `content`."""
        result = event.payload.get("tool_response") or {}
        failed = result.get("isError") or (result.get("metadata") or {}).get("exit", 0) != 0
        return Ending("error" if failed else "ok", text_of(result.get("output") or result.get("content")))

    def recorded_endings(self, call: Call) -> list[Ending]:
        from capsulekit.readers.opencode import ending_of
        from capsulekit.readers.reader import opened_database

        place = Path(call.transcript)
        query = "SELECT data FROM part WHERE session_id = ? AND instr(data, ?) ORDER BY id DESC"
        with opened_database(place.parent) as db:
            parts = [json.loads(data) for (data,) in db.execute(query, (place.name, call.id))]
        endings = (ending_of(part["state"]) for part in parts if part.get("callID") == call.id)
        return [Ending(*ending) for ending in endings if ending]
