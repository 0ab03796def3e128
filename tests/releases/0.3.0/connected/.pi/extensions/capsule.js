// Written by `capsule connect`, which replaces any edit.
const OURS = {"hook": ["hook", "pi", "--scope", "project"], "server": ["mcp", "--scope", "project"], "guarded": "^(mcp__capsule__ledger|mcp__mail__send)$|^(bash|edit|write|apply_patch)$"};
import { execFile, spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { homedir } from "node:os";

const DATA = process.env.XDG_DATA_HOME || `${homedir()}/.local/share`;
const LAUNCHER = `${DATA}/capsulekit/capsule`;
const isInstalled = () => existsSync(LAUNCHER);
const isGuarded = (tool) => new RegExp(OURS.guarded).test(tool);

// A fault of ours must not cost the agent its turn. The hook logs its own.
function answerIn(output) {
  try {
    return JSON.parse(output) ?? {};
  } catch {
    return {};
  }
}

function ask(hook_event_name, fields) {
  return new Promise((resolve) => {
    const hook = execFile(LAUNCHER, OURS.hook, { timeout: 60000 }, (_, output) => resolve(answerIn(output)));
    hook.stdin.on("error", () => {}).end(JSON.stringify({ hook_event_name, ...fields }));
  });
}

// The blocks that go after the result of a call.
async function cuesFor(ended) {
  const { for_model: text } = await ask("PostToolUse", { ...ended, takes_text: true });
  return text ? [{ type: "text", text }] : [];
}

// For the moment before the client exits, when it waits for no promise.
function tell(hook_event_name, fields) {
  const input = JSON.stringify({ hook_event_name, ...fields });
  return answerIn(spawnSync(LAUNCHER, OURS.hook, { input, timeout: 60000 }).stdout);
}

const SOURCES = { new: "clear", resume: "resume", reload: "resume" };

export default (pi) => {
  if (!isInstalled()) return;
  let woken = {};
  const about = ({ cwd, sessionManager }) => ({
    cwd,
    session_id: sessionManager.getSessionId(),
    transcript_path: sessionManager.getSessionFile(),
  });
  const call = ({ toolName, toolCallId, input }, ctx) => ({ ...about(ctx), tool_name: toolName, tool_use_id: toolCallId, tool_input: input });

  // A pi from before MCP must still start. `capsule doctor` says that it is too old.
  if (pi.getMcpServers?.().every((server) => server.name !== "capsule")) {
    pi.registerMcpServer("capsule", { command: LAUNCHER, args: OURS.server, exposure: "direct" });
  }
  pi.on("session_start", async ({ reason }, ctx) => {
    woken = await ask("SessionStart", { ...about(ctx), source: SOURCES[reason] ?? "startup" });
  });
  pi.on("session_before_compact", async (_, ctx) => void (await ask("PreCompact", about(ctx))));
  pi.on("session_compact", async (_, ctx) => {
    woken = await ask("SessionStart", { ...about(ctx), source: "compact" });
  });
  // Added to each request and never stored, so a resumed session does not collect old ones.
  pi.on("context", ({ messages }) => {
    const content = woken.for_model;
    if (content) return { messages: [{ role: "user", content, timestamp: 0 }, ...messages] };
  });
  pi.on("before_agent_start", async ({ prompt }, ctx) => {
    const { for_model: content } = await ask("UserPromptSubmit", { ...about(ctx), prompt });
    if (content) return { message: { customType: "capsule", content, display: false } };
  });
  pi.on("tool_call", async (event, ctx) => {
    const { denial } = isGuarded(event.toolName) ? await ask("PreToolUse", call(event, ctx)) : {};
    if (denial) return { block: true, reason: denial };
  });
  pi.on("tool_result", async (event, ctx) => {
    const { content, details, isError, structuredContent } = event;
    const ended = { ...call(event, ctx), tool_response: { content, details, isError } };
    // What a script has called goes back to the script, and not to the model.
    if (event.parentToolCallId) return void (isGuarded(event.toolName) && (await ask("PostToolUse", ended)));
    const cues = await cuesFor(ended);
    if (cues.length) return { content: [...content, ...cues], structuredContent };
  });
  pi.on("agent_settled", (_, ctx) => {
    const { for_user } = tell("Stop", about(ctx));
    if (for_user && ctx.hasUI) ctx.ui.notify(for_user, "info");
  });
};
