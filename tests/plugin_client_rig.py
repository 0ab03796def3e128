"""OpenCode, pi and OpenClaw for the rig. All three speak OpenAI's chat completions."""

import json
import queue
import subprocess
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler

from chat_server import serving
from client_rig import HELPERS_TASK, WINDOW, ChatClient, Step
from helpers import ROOT, wait_for


class PluginClient(ChatClient):
    installed, node = ROOT / ".tools/plugin_clients/node_modules", ROOT / ".tools/node/bin/node"

    def provider(self, url):
        model = {"id": "m", "name": "m", "contextWindow": WINDOW, "maxTokens": 4000}
        return {"mock": {"baseUrl": f"{url}/v1", "apiKey": "dummy", "api": "openai-completions", "models": [model]}}


class OpenCode(PluginClient):
    name, program, mcp_name = "opencode", ".bin/opencode", "{}_{}"
    reads_with = "read", "filePath"
    delegating = Step(
        tool="task", arguments={"subagent_type": "general", "description": "Tidy", "prompt": HELPERS_TASK}
    )

    def configure(self, url, servers):
        off = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "CLAUDE_CODE")
        self.environment = {f"OPENCODE_DISABLE_{name}": "1" for name in off} | {"npm_config_offline": "true"}
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{url}/v1", "apiKey": "dummy"},
            "models": {"m": {"limit": {"context": WINDOW, "output": 4000}}},
        }
        mcp = {name: {"type": "local", "command": [each["command"], *each["args"]]} for name, each in servers.items()}
        settings = {"model": "mock/m", "provider": {"mock": provider}, "mcp": mcp, "share": "disabled"}
        self.write(".config/opencode/opencode.json", json.dumps(settings))

    def arguments(self, prompt, resume):
        return ["run", *["-c"] * resume, prompt]


class Pi(PluginClient):
    name, program, mcp_name = "pi", "@earendil-works/pi-coding-agent/dist/bundle/cli.js", "mcp__{}__{}"
    reads_with = "read", "path"

    def configure(self, url, servers):
        self.environment = {"PI_OFFLINE": "1", "PI_TELEMETRY": "0"}
        direct = {name: server | {"exposure": "direct"} for name, server in servers.items()}
        self.write(".pi/agent/models.json", json.dumps({"providers": self.provider(url)}))
        self.write(".pi/agent/mcp.json", json.dumps({"mcpServers": direct}))
        self.write(".pi/agent/settings.json", json.dumps({"compaction": {"keepRecentTokens": 20}}))

    def arguments(self, prompt, resume):
        return ["--model", "mock/m", "-p", "--approve", *["-c"] * resume, prompt]


class OldPi(Pi):
    """The last that Node 20 installs."""

    program = "old-pi/dist/cli.js"

    def arguments(self, prompt, resume):
        return [word for word in super().arguments(prompt, resume) if word != "--approve"]


class OpenClaw(PluginClient):
    name, program, shell, session = "openclaw", ".bin/openclaw", "exec", 0
    reads_with = "read", "path"

    def configure(self, url, servers):
        self.environment = {"CI": "1", "DO_NOT_TRACK": "1", "OPENCLAW_NO_AUTO_UPDATE": "1"}
        defaults = {"model": {"primary": "mock/m"}, "workspace": str(self.project), "skipBootstrap": True}
        defaults["compaction"] = {"keepRecentTokens": 20, "mode": "default", "memoryFlush": {"enabled": False}}
        settings = {"models": {"providers": self.provider(url)}, "agents": {"defaults": defaults}}
        self.write(".openclaw/openclaw.json", json.dumps(settings | {"mcp": {"servers": servers}}))

    def arguments(self, prompt, resume):
        self.session += not resume
        return ["agent", "--local", "--session-id", f"s{self.session}", "--message", prompt]

    def called(self, step):
        if "." not in step.tool:
            return step.named(self.shell, ""), step.arguments
        return "tool_call", {"id": step.tool.replace(".", "__"), "args": step.arguments}

    @contextmanager
    def gateway(self, owner, **more):
        """Runs it with a Telegram of our own. Yields a function like `ask` that also takes a sender and a chat."""
        telegram, file, log = Telegram(), self.home / ".openclaw/openclaw.json", self.home / "gateway.log"

        def say(sender, chat, text, *steps):
            self.steps, self.seen, sent = list(steps), [], len(telegram.sent)
            telegram.receive(sender, chat, text)
            wait_for(lambda: process.poll() is not None or (not self.steps and len(telegram.sent) > sent), 180)
            assert process.poll() is None, log.read_text()
            return self.seen

        with serving(telegram.handler()) as url, log.open("w") as output:
            open_to_all = {"dmPolicy": "open", "allowFrom": ["*"], "groupPolicy": "open", "streaming": {"mode": "off"}}
            channel = {"botToken": "1:dummy", "apiRoot": url, "groups": {"*": {"requireMention": False}}} | open_to_all
            settings = {
                "gateway": {"mode": "local", "bind": "loopback", "auth": {"mode": "token", "token": "dummy"}},
                "channels": {"telegram": channel},
                "commands": {"ownerAllowFrom": [f"telegram:{owner}"]},
                "discovery": {"mdns": {"mode": "off"}},
            }
            file.write_text(json.dumps(json.loads(file.read_text()) | settings | more))
            pipes = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            place = self.place()
            place["env"]["OPENCLAW_NO_RESPAWN"] = "1"
            with subprocess.Popen([self.path, "gateway", "run"], **pipes, **place) as process:
                try:
                    yield say
                finally:
                    process.terminate()


class Telegram:
    """As much of its bot API as the gateway needs. A chat with a negative id is a group."""

    def __init__(self):
        self.updates, self.sent, self.count = queue.Queue(), [], 0

    def receive(self, sender, chat, text):
        self.count += 1
        place = {"id": chat, "type": "group", "title": "Club"} if chat < 0 else {"id": chat, "type": "private"}
        person = {"id": sender, "is_bot": False, "first_name": f"Person{sender}"}
        message = {"message_id": self.count, "date": int(time.time()), "chat": place, "from": person, "text": text}
        self.updates.put({"update_id": self.count, "message": message})

    def result(self, method, body):
        if method == "getUpdates":
            with suppress(queue.Empty):
                return [self.updates.get(timeout=1)]
            return []
        if method == "sendMessage":
            self.sent.append(json.loads(body))
            return {"message_id": 1000 + len(self.sent), "date": 0, "chat": {"id": self.sent[-1]["chat_id"]}}
        bot = {
            "id": 1,
            "is_bot": True,
            "first_name": "Bot",
            "username": "test_bot",
            "can_read_all_group_messages": True,
        }
        return {"getMe": bot, "getWebhookInfo": {"url": ""}}.get(method, True)

    def handler(self):
        telegram = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                given = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                body = json.dumps({"ok": True, "result": telegram.result(self.path.rpartition("/")[2], given)}).encode()
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def do_GET(self):
                self.do_POST()

            def log_message(self, *_):
                pass

        return Handler
