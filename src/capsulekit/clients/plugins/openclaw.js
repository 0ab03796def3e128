const STATE = process.env.OPENCLAW_STATE_DIR || `${homedir()}/.openclaw`;
const FRESH_MS = 3600000; // a gateway keeps one session for days
// OpenClaw may load a plugin more than once, and only the hooks around a prompt are told the folder.
const sessions = (globalThis.capsuleSessions ??= new Map());
const told = (globalThis.capsuleCalls ??= new Set()); // the calls whose ending the hook has already

function sessionOf(ctx) {
  const key = ctx.sessionKey ?? ctx.sessionId;
  if (!sessions.has(key)) sessions.set(key, { about: { session_key: ctx.sessionKey }, source: "startup", running: new Map() });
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

// OpenClaw tells how a command in the background has ended in a prompt of its own.
async function passOnEndings({ running }, notice) {
  for (const [task, started] of running) {
    if (!notice.includes(task.slice(0, 8))) continue;
    await ask("PostToolUse", { ...started, tool_response: { ...started.tool_response, notice } });
  }
  for (const task of [...running.keys()].slice(0, -50)) running.delete(task);
}

export default {
  id: "capsule",
  register(api) {
    if (!isInstalled()) return;
    api.on("before_prompt_build", async (event, ctx) => {
      const session = sessionOf(ctx);
      const isTyped = (ctx.trigger ?? "user") === "user" && (ctx.inputProvenance?.kind ?? "external_user") === "external_user";
      const sender = isTyped && ctx.senderId ? `${ctx.channel ?? ""}:${ctx.senderId}` : "";
      // Direct chats may share a session, and a wake text is for one sender alone.
      if (sender !== session.about.sender) session.wokenAt = 0;
      session.about.sender = sender;
      if (!isTyped) await passOnEndings(session, event.prompt);
      if (session.source || Date.now() - session.wokenAt > FRESH_MS) {
        const woken = await ask("SessionStart", { ...session.about, source: session.source ?? "resume" });
        Object.assign(session, { text: woken.for_model, wokenAt: Date.now(), source: undefined });
      }
      const prompt = event.currentUserMessage ?? event.prompt;
      const hint = isTyped ? await ask("UserPromptSubmit", { ...session.about, prompt }) : {};
      return { appendSystemContext: session.text, prependContext: hint.for_model };
    });
    api.on("before_compaction", async (_, ctx) => void (await ask("PreCompact", sessionOf(ctx).about)));
    api.on("after_compaction", (_, ctx) => void (sessionOf(ctx).source = "compact"));
    api.on("before_reset", (_, ctx) => void (sessionOf(ctx).source = "clear"));
    api.on("before_tool_call", async (event, ctx) => {
      const { denial } = isGuarded(event.toolName) ? await ask("PreToolUse", call(event, ctx)) : {};
      if (denial) return { block: true, blockReason: denial };
      // One MCP server serves all agents and chats.
      if (event.toolName.startsWith("capsule__")) return { params: { ...event.params, _session: sessionOf(ctx).about } };
    });
    api.registerAgentToolResultMiddleware?.(async ({ result, isError, ...event }, ctx) => {
      if (isGuarded(event.toolName)) told.add(event.toolCallId);
      const cues = await cuesFor({ ...call({ ...event, params: event.args }, ctx), tool_response: { ...result, isError } });
      if (cues.length) return { result: { ...result, content: [...result.content, ...cues] } };
    }, { runtimes: ["openclaw"] });
    api.on("after_tool_call", async (event, ctx) => {
      if (!isGuarded(event.toolName)) return;
      const content = event.result?.content ?? event.error;
      const tool_response = { content, details: event.result?.details, isError: Boolean(event.error) };
      const ended = { ...call(event, ctx), tool_response };
      const { status, sessionId, approvalId } = tool_response.details ?? {};
      if (["running", "approval-pending"].includes(status)) sessionOf(ctx).running.set(`${sessionId ?? approvalId}`, ended);
      if (!told.delete(event.toolCallId)) await ask("PostToolUse", ended);
    });
    api.on("agent_end", async (_, ctx) => void (await ask("Stop", sessionOf(ctx).about)));
  },
};
