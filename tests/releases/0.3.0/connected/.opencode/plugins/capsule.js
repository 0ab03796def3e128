// Written by `capsule connect`, which replaces any edit.
const OURS = {"hook": ["hook", "opencode", "--scope", "project"], "server": ["mcp", "--scope", "project"], "guarded": "^(capsule_ledger|mail_send)$|^(bash|edit|write|apply_patch|task)$"};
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

export const Capsule = async ({ directory, client }) => {
  if (!isInstalled()) return {};
  const woken = new Map();
  const compacted = new Set();
  const helpers = new Map(); // the session that started each
  const about = (id) => ({
    session_id: helpers.get(id) ?? id,
    agent_id: helpers.has(id) ? id : undefined,
    cwd: directory,
    transcript_path: `${DATA}/opencode/opencode.db/${id}`,
  });
  const call = (input, args) => ({
    ...about(input.sessionID),
    tool_name: input.tool,
    tool_use_id: input.callID,
    tool_input: args,
  });

  function wake(id) {
    if (helpers.has(id) && !woken.has(id)) woken.set(id, ask("SubagentStart", about(id)));
    if (!helpers.has(id) && compacted.delete(id)) woken.set(id, ask("SessionStart", { ...about(id), source: "compact" }));
    if (!woken.has(id)) woken.set(id, ask("SessionStart", { ...about(id), source: "startup" }));
    return woken.get(id);
  }

  return {
    config: async (config) => {
      config.mcp = { capsule: { type: "local", command: [LAUNCHER, ...OURS.server] }, ...config.mcp };
    },
    "experimental.chat.system.transform": async ({ sessionID }, output) => {
      const { for_model } = sessionID ? await wake(sessionID) : {};
      // Each entry becomes a system message, and some models' templates refuse a second.
      if (for_model) output.system.push([output.system.pop(), for_model].filter(Boolean).join("\n\n"));
    },
    "chat.message": async ({ sessionID }, { message, parts }) => {
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic);
      if (!typed.length || helpers.has(sessionID)) return;
      await wake(sessionID);
      const prompt = typed.map((part) => part.text).join("\n");
      const { for_model: text } = await ask("UserPromptSubmit", { ...about(sessionID), prompt });
      const id = `${typed[0].id}h`;
      if (text) parts.push({ id, sessionID, messageID: message.id, type: "text", text, synthetic: true });
    },
    "experimental.session.compacting": async ({ sessionID }, output) => {
      const { for_summariser } = helpers.has(sessionID) ? {} : await ask("PreCompact", about(sessionID));
      if (for_summariser) output.context.push(for_summariser);
    },
    "tool.execute.before": async (input, { args }) => {
      const { denial } = isGuarded(input.tool) ? await ask("PreToolUse", call(input, args)) : {};
      if (denial) throw new Error(denial);
    },
    "tool.execute.after": async (input, output) => {
      for (const cue of await cuesFor({ ...call(input, input.args), tool_response: output })) {
        if (output.content) output.content.push(cue);
        else output.output += `\n\n${cue.text}`;
      }
    },
    event: async ({ event: { type, properties } }) => {
      if (type === "session.created" && properties.info.parentID) helpers.set(properties.info.id, properties.info.parentID);
      if (type === "session.compacted") compacted.add(properties.sessionID);
      if (type !== "session.idle" || helpers.has(properties.sessionID)) return;
      const { for_user: message } = tell("Stop", about(properties.sessionID));
      if (message) client.tui.showToast({ body: { message, variant: "info" } }).catch(() => {});
    },
    "shell.env": async ({ sessionID }, { env }) => {
      if (sessionID) env.OPENCODE_SESSION_ID = sessionID;
    },
  };
};
