const SOURCES = { new: "clear", resume: "resume", reload: "resume" };

export default (pi) => {
  if (!isInstalled()) return;
  let woken = {};
  const guarded = new Map();
  const about = ({ cwd, sessionManager }) => ({
    cwd,
    session_id: sessionManager.getSessionId(),
    transcript_path: sessionManager.getSessionFile(),
  });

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
  pi.on("tool_call", async ({ toolName, toolCallId, input }, ctx) => {
    if (!isGuarded(toolName)) return;
    const call = { ...about(ctx), tool_name: toolName, tool_use_id: toolCallId, tool_input: input };
    const { denial } = await ask("PreToolUse", call);
    if (denial) return { block: true, reason: denial };
    guarded.set(toolCallId, call);
  });
  pi.on("tool_execution_end", async ({ toolCallId, result, isError }) => {
    const call = guarded.get(toolCallId);
    if (guarded.delete(toolCallId)) await ask("PostToolUse", { ...call, tool_response: { ...result, isError } });
  });
  pi.on("agent_settled", (_, ctx) => {
    const { for_user } = tell("Stop", about(ctx));
    if (for_user && ctx.hasUI) ctx.ui.notify(for_user, "info");
  });
};
