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
