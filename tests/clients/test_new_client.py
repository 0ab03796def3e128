"""A client is one file and one line in the catalog. This one's hooks are a JavaScript plugin."""

import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import chat, require

import capsulekit
from capsulekit.clients import connect, launcher
from capsulekit.clients.catalog import CLIENTS, client_named
from capsulekit.clients.client import Client, Event, InstalledHook, Moment, ToolCall
from capsulekit.clients.connect import diagnose_hooks
from capsulekit.hooks import entry
from capsulekit.ledger.calls import Ending

MOMENTS = {"open": Moment.START, "will": Moment.BEFORE_CALL, "did": Moment.AFTER_CALL, "idle": Moment.END_OF_TURN}
PLUGIN = """// {hook}
import {{ execFileSync }} from "node:child_process";
const [program, ...options] = {hook};
export const ask = (payload) => JSON.parse(execFileSync(program, options, {{ input: JSON.stringify(payload) }}));
"""


class PluginClient(Client):
    shell_tool = "exec"
    to_approve = "Enable the plugin."

    def new_files(self, project, installation):
        text = installation and PLUGIN.format(hook=json.dumps([str(launcher.path()), *installation.hook]))
        return {project / "plugins/capsule.mjs": text or ""}

    def installed_hooks(self, project):
        if not project or not (plugin := project / "plugins/capsule.mjs").exists():
            return []
        command = json.loads(plugin.read_text().splitlines()[0].removeprefix("//"))
        return [InstalledHook(name, moment, command) for name, moment in MOMENTS.items()]

    def mcp_tool(self, server, tool):
        return f"{server}_{tool}"

    def event(self, payload):
        call = None
        if made := payload.get("call"):
            call = ToolCall(made["id"], made["name"], made["params"], made["params"].get("script"))
        log = Path(payload["log"]) if "log" in payload else None
        return Event(payload["on"], MOMENTS[payload["on"]], payload, Path(payload["dir"]), "s", log, call)

    def reply(self, event, answer):
        return json.dumps({"block": answer.denial, "system": answer.for_model})

    def ending(self, event):
        return Ending("error" if event.payload["exit"] else "ok", "sent")

    def recorded_endings(self, call):
        return []


@pytest.fixture
def registered(monkeypatch):
    monkeypatch.setitem(CLIENTS, "plugin", f"{__name__}:PluginClient")
    return client_named("plugin")


def test_it_is_woken_guarded_and_saved(site, registered, monkeypatch, capsysbinary):
    def fire(on, **fields):
        payload = json.dumps({"on": on, "dir": str(site.home), **fields})
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(payload.encode())))
        entry.run("plugin")
        return json.loads(capsysbinary.readouterr().out)

    site.configure(guard=[{"tool": "Bash", "match": r"refund (?P<order>\d+)", "key": "refund:{order}"}])
    call = {"id": "1", "name": "exec", "params": {"script": "refund 7"}}
    assert fire("open")["system"].startswith("# capsule wake")
    assert fire("will", call=call)["block"] == ""
    fire("did", call=call, exit=0)
    assert "already done" in fire("will", call=call | {"id": "2"})["block"]
    fire("idle", log=str(site.write("log.jsonl", chat("Mend the sail."))))
    assert "Mend the sail." in site.wake()


def test_its_plugin_is_installed_reaches_the_hook_and_is_removed(site, registered):
    workspace, plugin = capsulekit.open(site.home), site.home / "plugins/capsule.mjs"
    launcher.install()
    workspace.approve()
    connect.write(lambda: connect.project_files(workspace, registered, site.home))
    assert [(each.part, each.ok) for each in diagnose_hooks(workspace)] == [("hooks of plugin", True)]
    script = f'import("{plugin}").then((plugin) => console.log(JSON.stringify(plugin.ask({{}}))))'
    node = require(shutil.which("node"), "Node.js")
    assert subprocess.check_output([node, "-e", script], text=True, cwd=site.home) == "{}\n"
    # The process that the plugin started knows no such client, and does not guess at its payload.
    assert "unknown client 'plugin'" in (site.home / ".capsule/faults.log").read_text()
    connect.write(lambda: registered.new_files(site.home, None))
    assert not plugin.exists()
