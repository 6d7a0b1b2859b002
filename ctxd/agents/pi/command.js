// /ctxd, unless the user has a command or a template of that name.
function offerCommand(pi) {
  async function handler(words, ctx) {
    const text = await commandText(words, ctx.sessionManager.getSessionId(), ctx.cwd, ctx.getContextUsage()?.tokens)
    ctx.hasUI ? ctx.ui.notify(text, "info") : console.log(text)
  }
  pi.on("session_start", () => {
    if (pi.getCommands().some(({ name }) => name === "ctxd")) return
    pi.registerCommand("ctxd", { description: CTXD.commandHelp, handler })
  })
}
