"""The base of clients whose hooks are a JavaScript plugin. Ours, in `plugins/`, only pass each event on."""

import json
import re
from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path

from capsulekit.clients.client import Answer, Client, Event, Installation, InstalledHook, Moment
from capsulekit.errors import BadInput

_TITLE = "// Written by `capsule connect`, which replaces any edit."


class PluginClient(Client):
    @abstractmethod
    def plugin_file(self, project: Path | None) -> Path: ...

    def new_files(self, project: Path | None, installation: Installation | None) -> dict[Path, str]:
        file = self.plugin_file(project)
        if file.exists() and not self.installed_hooks(project):
            raise BadInput(f"{file} is not ours, so nothing was changed. Rename it.")
        if installation is None:
            return differing({file: ""})
        guarded = self.before_which(installation.matcher)
        ours = {"hook": installation.hook, "server": installation.server, "guarded": guarded}
        parts = (Path(__file__).with_name("plugins") / f"{name}.js" for name in ("launcher", self.name))
        return differing({file: "\n".join([_TITLE, f"const OURS = {json.dumps(ours)};", *map(Path.read_text, parts)])})

    def installed_hooks(self, project: Path | None) -> list[InstalledHook]:
        file = self.plugin_file(project)
        found = re.search(rb'(?m)^const OURS = (\{"hook": .*\});\r?$', file.read_bytes()) if file.is_file() else None
        if not found:
            return []
        ours = json.loads(found[1])
        command, matchers = ["capsule", *ours["hook"]], {Moment.BEFORE_CALL: ours["guarded"]}
        return [InstalledHook(name, moment, command, matchers.get(moment, "")) for name, moment in self.moments.items()]

    def adds_to_result(self, event: Event) -> bool:
        return bool(event.payload.get("takes_text"))

    def reply(self, event: Event, answer: Answer) -> str:
        return json.dumps({name: text for name, text in answer._asdict().items() if text})


def differing(texts: Mapping[Path, str]) -> dict[Path, str]:
    return {path: text for path, text in texts.items() if text != (path.read_text() if path.is_file() else "")}
