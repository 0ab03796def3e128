"""The base of clients whose hooks are shell commands in a JSON settings file, with Claude Code's payloads."""

import json
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from capsulekit.clients.client import Client, Installation, InstalledHook
from capsulekit.clients.events import Answer, Event, Moment, Payload, ToolCall
from capsulekit.config.paths import Paths
from capsulekit.handoff.askers import Start, Unwritten
from capsulekit.ledger.calls import id_from_input

HOOK_SECONDS = 60
_TOOL_MOMENTS = (Moment.BEFORE_CALL, Moment.AFTER_CALL)
_STARTS = {"resume": Start.RESUMED, "clear": Start.CLEARED, "compact": Start.COMPACTED}
_UNWRITTEN = ("last_assistant_message", "custom_instructions")
_ALSO_UNDERSTOOD = {"SessionEnd": Moment.END_OF_TURN, "StopFailure": Moment.END_OF_TURN}  # if a user adds them


class CommandHookClient(Client):
    hooks_file: str
    mcp_file: str
    moments: Mapping[str, Moment]  # the events that we register
    timeout: int = HOOK_SECONDS  # in the client's own unit

    def new_files(self, project: Path, installation: Installation | None) -> dict[Path, str]:
        from capsulekit.clients.settings_files import SettingsFiles

        files = SettingsFiles()
        files.set_hooks(project / self.hooks_file, self.name, self._groups(installation) if installation else {})
        files.set_server(project / self.mcp_file, installation.server if installation else None)
        return files.changed()

    def installed_hooks(self, project: Path) -> list[InstalledHook]:
        from capsulekit.clients.settings_files import our_hooks

        return [
            InstalledHook(event, self.moments.get(event), shlex.split(command), "" if matcher == "*" else matcher)
            for event, matcher, command in our_hooks(project / self.hooks_file, self.name)
        ]

    def matcher(self, event: str, guarded_tools: str) -> str | None:
        """When the event's hook fires: always if this is empty, and never if it is None."""
        if self.moments[event] in _TOOL_MOMENTS:
            return guarded_tools or None
        return ""

    def mcp_tool(self, server: str, tool: str) -> str:
        return f"mcp__{server}__{tool}"

    def event(self, payload: Payload) -> Event | None:
        name = payload["hook_event_name"]
        moment = self.moments.get(name) or _ALSO_UNDERSTOOD.get(name)
        if moment is None:
            return None
        return Event(
            name=name,
            moment=moment,
            payload=payload,
            folder=_path(payload.get("cwd")),
            session=str(payload["session_id"]) if payload.get("session_id") else None,
            transcript=_path(payload.get("transcript_path")),
            call=self._call(payload) if moment in _TOOL_MOMENTS else None,
            unwritten=Unwritten(*(str(payload.get(key) or "") for key in _UNWRITTEN)),
            prompt=str(payload.get("prompt") or "") if moment is Moment.PROMPT else "",
        )

    def start_in(self, event: Event, paths: Paths) -> Start | None:
        return _STARTS.get(str(event.payload.get("source")), Start.NEW) if event.moment is Moment.START else None

    def reply(self, event: Event, answer: Answer) -> str:
        if answer.denial:
            specific = {"permissionDecision": "deny", "permissionDecisionReason": answer.denial}
        elif answer.for_model:
            specific = {"additionalContext": answer.for_model}
        else:
            return json.dumps({"systemMessage": answer.for_user} if answer.for_user else {})
        return json.dumps({"hookSpecificOutput": {"hookEventName": event.name, **specific}})

    def _call(self, payload: Payload) -> ToolCall:
        tool, arguments, command = payload["tool_name"], payload.get("tool_input"), None
        if tool == self.shell_tool:
            given = arguments.get("command") if isinstance(arguments, dict) else None
            command = " ".join(given) if isinstance(given, list) else str(given)
        return ToolCall(str(payload.get("tool_use_id") or id_from_input(tool, arguments)), tool, arguments, command)

    def _groups(self, installation: Installation) -> dict[str, dict[str, object]]:
        # If the program is gone, the shell's complaint and status would block some clients.
        command = f"{shlex.join(installation.hook)} 2>/dev/null || echo '{{}}'"
        handler = {"type": "command", "command": command, "timeout": self.timeout}
        patterns = sorted(set(map(_pattern, installation.guarded_tools)))
        guarded_tools = f"^({'|'.join(patterns)})$" if patterns else ""
        groups: dict[str, dict[str, object]] = {}
        for event in self.moments:
            matcher = self.matcher(event, guarded_tools)
            if matcher is not None:
                groups[event] = {"matcher": matcher, "hooks": [handler]} if matcher else {"hooks": [handler]}
        return groups


def _pattern(tool: str) -> str:
    """Clients replace the characters in a name that their model's API refuses."""
    return re.sub(r"[^a-zA-Z0-9]", "[-_.:]", tool) if re.search(r"(?a)\W", tool) else tool


def _path(written: object) -> Path | None:
    return Path(written) if isinstance(written, str) and written else None
