"""OpenCode, pi and OpenClaw for the rig. All three speak OpenAI's chat completions."""

import json

from client_rig import SUMMARY, Client, Step
from helpers import ROOT

WINDOW = 100_000


class PluginClient(Client):
    installed, node = ROOT / ".tools/plugin_clients/node_modules", ROOT / ".tools/node/bin/node"
    summary, aside, shell = SUMMARY, Step("A title"), "bash"

    def purpose(self, _, request):
        if request.get("tools"):
            return "turn"
        return "other" if "title generator" in json.dumps(request) else "summary"

    def reply(self, _, __, step, identity):
        delta = {"role": "assistant", "content": step.text}
        if step.tool:
            name, arguments = self.called(step)
            function = {"name": name, "arguments": json.dumps(arguments)}
            delta["tool_calls"] = [{"index": 0, "id": f"call{identity}", "type": "function", "function": function}]
        tokens = WINDOW - 1000 if step.fills_context else 1000
        usage = {"prompt_tokens": tokens, "completion_tokens": 10, "total_tokens": tokens + 10}
        ending = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if step.tool else "stop"}
        chunk = {"id": identity, "object": "chat.completion.chunk", "model": "m", "created": 1}
        return [chunk | {"choices": [{"index": 0, "delta": delta}]}, chunk | {"choices": [ending], "usage": usage}]

    def called(self, step):
        return self.shell if step.tool == "shell" else self.mcp_name.format(*step.tool.split(".")), step.arguments

    def provider(self, url):
        model = {"id": "m", "name": "m", "contextWindow": WINDOW, "maxTokens": 4000}
        return {"mock": {"baseUrl": f"{url}/v1", "apiKey": "dummy", "api": "openai-completions", "models": [model]}}


class OpenCode(PluginClient):
    name, program, mcp_name = "opencode", ".bin/opencode", "{}_{}"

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
        if step.tool == "shell":
            return self.shell, step.arguments
        return "tool_call", {"id": step.tool.replace(".", "__"), "args": step.arguments}
