// Loaded by `ctxd wrap`. It tells the gateway, in a header, what decides where Claude Code compacts by itself.
const HEADER = "x-ctxd-limit: "

async function state($) {
  const { breakdown } = (await $.session.usage({ breakdown: "summary" })).context
  const { rawMaxTokens: window, autocompactSource: source, autoCompactThreshold: threshold } = breakdown
  const facts = { window, source, threshold, percent: await $.env.get("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE") }
  const headers = ((await $.env.get("ANTHROPIC_CUSTOM_HEADERS")) ?? "").split("\n")
  const others = headers.filter((line) => line && !line.startsWith(HEADER))
  await $.env.set("ANTHROPIC_CUSTOM_HEADERS", [...others, HEADER + JSON.stringify(facts)].join("\n"))
}

export const register = (on) => {
  on("session.start", async ($, e, next) => {
    await offerCommand($).catch(() => {})
    return next(e)
  })
  on("command.run", { command: "ctxd" }, runCommand)
  on("turn.step", async function* ($, e, next) {
    if (!e.agentId) await state($).catch(() => {})
    return yield* next(e)
  })
}
