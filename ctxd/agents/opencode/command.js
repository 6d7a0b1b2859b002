// /ctxd. opencode's commands are prompts, so this one shows its answer and then fails before the model is asked.
// Its template takes an argument that is never there. Otherwise opencode would append them, and run any !`command`.
const COMMAND = { template: "/ctxd $9999", description: CTXD.commandHelp }
const TOAST_MS = 20000

function offerCommand(config) {
  config.command ??= {}
  config.command.ctxd ??= COMMAND
}

// A hook for `command.execute.before`.
const answerCommand = (client, cwd) => async ({ command, sessionID, arguments: words }, { parts }) => {
  if (command !== "ctxd" || parts[0]?.text !== "/ctxd") return // it may be the user's own
  const path = { id: sessionID }
  const messages = (await client.session.messages({ path })).data.map(({ info }) => info)
  const measured = messages.findLast(({ tokens }) => tokens?.total)
  const text = await commandText(words, sessionID, cwd, measured?.summary ? undefined : measured?.tokens.total)
  const status = (await client.session.status()).data?.[sessionID]?.type ?? "idle"
  if (process.argv.includes("run")) {
    console.log(text)
  } else if (status !== "idle") {
    await client.tui.showToast({ body: { message: text, variant: "info", duration: TOAST_MS } })
  } else {
    // The screen takes its agent and its model from the latest message. No request holds an ignored part.
    const { agent, model } = messages.findLast(({ role }) => role === "user") ?? {}
    const body = { noReply: true, agent, model, variant: model?.variant, parts: [{ type: "text", text, ignored: true }] }
    await client.session.prompt({ path, body })
  }
  throw new Error("ctxd has answered, so the model is not asked")
}
