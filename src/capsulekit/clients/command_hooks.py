"""The base of clients whose hooks are shell commands in a JSON settings file."""

import json
import shlex
from abc import abstractmethod
from pathlib import Path

from capsulekit.clients import launcher
from capsulekit.clients.client import TOOL_MOMENTS, Client, Installation, InstalledHook
from capsulekit.clients.events import Answer, Event
from capsulekit.clients.settings_files import SettingsFiles, our_hooks

HOOK_SECONDS = 60


class CommandHookClient(Client):
    hooks_file: str  # in a project
    mcp_file: str  # in a project
    timeout: int = HOOK_SECONDS  # in the client's own unit

    @abstractmethod
    def user_files(self) -> tuple[Path, Path]:
        """Where the user's own hooks and MCP servers are."""

    def new_files(self, project: Path | None, installation: Installation | None) -> dict[Path, str]:
        files, (hooks, servers) = SettingsFiles(), self._files(project)
        files.set_hooks(hooks, self.name, self._groups(installation) if installation else {})
        files.set_server(servers, self.server(installation, is_shared=bool(project)) if installation else None)
        return files.changed()

    def installed_hooks(self, project: Path | None) -> list[InstalledHook]:

        return [
            InstalledHook(event, self.moments.get(event), shlex.split(command), "" if matcher == "*" else matcher)
            for event, matcher, command in our_hooks(self._files(project)[0], self.name)
        ]

    def server(self, installation: Installation, *, is_shared: bool) -> dict[str, object]:
        return launcher.server_entry(installation.server, is_shared=is_shared)

    def matcher(self, event: str, guarded_tools: str) -> str | None:
        """When the event's hook fires: always if this is empty, and never if it is None."""
        if self.moments[event] in TOOL_MOMENTS:
            return guarded_tools or None
        return ""

    def reply(self, event: Event, answer: Answer) -> str:
        if answer.denial:
            specific = {"permissionDecision": "deny", "permissionDecisionReason": answer.denial}
        elif answer.for_model:
            specific = {"additionalContext": answer.for_model}
        else:
            return json.dumps({"systemMessage": answer.for_user} if answer.for_user else {})
        return json.dumps({"hookSpecificOutput": {"hookEventName": event.name, **specific}})

    def _files(self, project: Path | None) -> tuple[Path, Path]:
        return (project / self.hooks_file, project / self.mcp_file) if project else self.user_files()

    def _groups(self, installation: Installation) -> dict[str, dict[str, object]]:
        handler = {"type": "command", "command": launcher.hook_command(installation.hook), "timeout": self.timeout}
        matchers = {event: self.matcher(event, installation.matcher) for event in self.moments}
        return {
            event: {"matcher": matcher, "hooks": [handler]} if matcher else {"hooks": [handler]}
            for event, matcher in matchers.items()
            if matcher is not None
        }
