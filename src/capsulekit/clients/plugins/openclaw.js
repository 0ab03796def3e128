const STATE = process.env.OPENCLAW_STATE_DIR || `${homedir()}/.openclaw`;
const FRESH_MS = 3600000; // a gateway keeps one session for days
// OpenClaw may load a plugin more than once, and only the hooks around a prompt are told the folder.
const sessions = (globalThis.capsuleSessions ??= new Map());

function sessionOf(ctx) {
  const key = ctx.sessionKey ?? ctx.sessionId;
  if (!sessions.has(key)) sessions.set(key, { about: {}, source: "startup" });
  const session = sessions.get(key);
  if (ctx.workspaceDir) session.about.cwd = ctx.workspaceDir;
  if (ctx.sessionId && ctx.sessionId !== session.about.session_id) {
    const database = `${STATE}/agents/${ctx.agentId ?? "main"}/agent/openclaw-agent.sqlite`;
    Object.assign(session.about, { session_id: ctx.sessionId, transcript_path: `${database}/${ctx.sessionId}` });
    session.source = "startup";
  }
  return session;
}

function call({ toolName, toolCallId, params }, ctx) {
  return { ...sessionOf(ctx).about, tool_name: toolName, tool_use_id: toolCallId, tool_input: params };
}

export default {
  id: "capsule",
  register(api) {
    if (!isInstalled()) return;
    api.on("before_prompt_build", async (event, ctx) => {
      const session = sessionOf(ctx);
      if (session.source || Date.now() - session.wokenAt > FRESH_MS) {
        const woken = await ask("SessionStart", { ...session.about, source: session.source ?? "resume" });
        Object.assign(session, { text: woken.for_model, wokenAt: Date.now(), source: undefined });
      }
      const hint = await ask("UserPromptSubmit", { ...session.about, prompt: event.currentUserMessage ?? event.prompt });
      return { appendSystemContext: session.text, prependContext: hint.for_model };
    });
    api.on("before_compaction", async (_, ctx) => void (await ask("PreCompact", sessionOf(ctx).about)));
    api.on("after_compaction", (_, ctx) => void (sessionOf(ctx).source = "compact"));
    api.on("before_reset", (_, ctx) => void (sessionOf(ctx).source = "clear"));
    api.on("before_tool_call", async (event, ctx) => {
      const { denial } = isGuarded(event.toolName) ? await ask("PreToolUse", call(event, ctx)) : {};
      if (denial) return { block: true, blockReason: denial };
    });
    api.on("after_tool_call", async (event, ctx) => {
      if (!isGuarded(event.toolName)) return;
      const content = event.result?.content ?? event.error;
      const tool_response = { content, details: event.result?.details, isError: Boolean(event.error) };
      await ask("PostToolUse", { ...call(event, ctx), tool_response });
    });
    api.on("agent_end", async (_, ctx) => void (await ask("Stop", sessionOf(ctx).about)));
  },
};
