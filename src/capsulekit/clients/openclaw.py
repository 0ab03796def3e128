"""OpenClaw."""

import json
import os
import re
from pathlib import Path

from capsulekit.clients import launcher
from capsulekit.clients.client import Event, Installation, endings_of
from capsulekit.clients.plugin_hooks import PluginClient, differing
from capsulekit.errors import BadInput
from capsulekit.ledger.calls import Call, Ending
from capsulekit.system.files import user_path

_MANIFESTS = {
    "package.json": {"name": "capsule", "type": "module", "openclaw": {"extensions": ["./index.js"]}},
    "openclaw.plugin.json": {
        "id": "capsule",
        "configSchema": {"type": "object"},
        "activation": {"onStartup": True},
        "contracts": {"agentToolResultMiddleware": ["openclaw"]},
    },
}
# Without that permission, the hooks around a prompt never run, and nothing says so.
_ENABLED = {"enabled": True, "hooks": {"allowConversationAccess": True}}
_ENTRIES_SEARCHED = 2000


class OpenClaw(PluginClient):
    oldest_release = "2026.8.1"  # sessions in SQLite
    shell_tool = "exec"
    mcp_spelling = "{server}__{tool}"
    folder_variable = "OPENCLAW_STATE_DIR"
    usual_folder = "~/.openclaw"
    transcript_pattern = "agents/*/agent/openclaw-agent.sqlite"
    most_loaded = 10_000  # it cuts the middle out of a longer file
    keeps_hints = False
    to_approve = to_approve_for_user = (
        "Restart the OpenClaw gateway. If you keep a `plugins.allow` list, add capsule to it."
    )

    def plugin_file(self, project: Path | None) -> Path:
        return (project / ".openclaw" if project else self.folder) / "extensions" / "capsule" / "index.js"

    def new_files(self, project: Path | None, installation: Installation | None) -> dict[Path, str]:
        """It has no settings in a project, so the user's own enable the plugin and start the one server."""
        from capsulekit.clients.settings_files import SettingsFiles

        files, folder = SettingsFiles(), self.plugin_file(project).parent
        config = user_path(os.environ.get("OPENCLAW_CONFIG_PATH") or self.folder / "openclaw.json")
        server = installation and launcher.server_entry([*installation.server, "--for", self.name], is_shared=False)
        if installation or not (project and self.installed_hooks(None)):
            files.set_entry(config, ("plugins", "entries"), _ENABLED if installation else None)
            files.set_entry(config, ("mcp", "servers"), server or None)
        manifests = {
            folder / name: json.dumps(each) + "\n" if installation else "" for name, each in _MANIFESTS.items()
        }
        return super().new_files(project, installation) | differing(manifests) | files.changed()

    def addressed(self, event: Event) -> Event:
        from capsulekit.readers.openclaw import Chat
        from capsulekit.readers.reader import opened_database

        if event.transcript is None:
            raise BadInput("OpenClaw did not say which chat this is. Run `capsule connect openclaw` again.")
        place, key, sender = event.transcript, event.payload.get("session_key", ""), event.payload.get("sender", "")
        with opened_database(place.parent) as db:
            audience = Chat(db, place.name, key).audience_before(sender=sender)
        return event._replace(audience=audience, transcript=Path(f"{place}~{audience}")) if audience else event

    def ending(self, event: Event) -> Ending | None:
        """The plugin passes a call on again with the `notice` of its end, which the transcript does not keep."""
        from capsulekit.readers.pi import ending_of, task_of

        result = event.payload["tool_response"]
        task = task_of(result)
        named = rf"(?:{re.escape(task[:8])}|[^()]*\bid={re.escape(task)})"
        told = re.search(rf"Exec (completed|finished|failed|denied) \({named}, ([^()]*)\).*", result.get("notice", ""))
        if not told:
            return Ending(*ending_of(result, result.get("isError")))
        is_ok = told[1] != "failed" and told[2].endswith("code 0")
        return Ending("refused" if told[1] == "denied" else "ok" if is_ok else "error", told[0])

    def recorded_endings(self, call: Call) -> list[Ending]:
        from capsulekit.readers.openclaw import Chat, OpenClawReader
        from capsulekit.readers.reader import opened_database

        place, reader = Path(call.transcript), OpenClawReader()
        with opened_database(place.parent) as db:
            last = db.execute("SELECT max(seq) FROM transcript_events WHERE session_id = ?", [place.name]).fetchone()[0]
            rows = [row for _, row in Chat(db, place.name).rows((last or 0) - _ENTRIES_SEARCHED)]
        return endings_of(call, reader, map(reader.record, rows))[::-1]
