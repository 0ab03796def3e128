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
