// /ctxd, unless the user has a command or a skill of that name. Its answer is drawn, and goes into no request.
async function offerCommand($) {
  if ((await $.command.list()).some(({ name }) => name === "ctxd")) return
  await $.command.register({ name: "ctxd", description: CTXD.commandHelp, argumentHint: "[search WORDS | sessions]" })
}

async function runCommand($, e, next) {
  const isOurs = ({ name, description }) => name === "ctxd" && description === CTXD.commandHelp
  if (!(await $.command.list()).some(isOurs)) return next(e)
  const text = await commandText($, e.args).catch(() => "gave no answer. See `ctxd doctor`.") // its name comes first
  return { text, isTextDisplayOnly: true }
}

async function commandText($, words) {
  const [session_id, cwd, { context }] = [await $.session.id(), await $.session.cwd(), await $.session.usage()]
  const payload = { hook_event_name: "ctxd.command", prompt: `/ctxd ${words}`, session_id, cwd, tokens: context.tokens }
  const { stdout } = await $.process.run(CTXD.command, { stdin: JSON.stringify(payload), timeoutMs: CTXD.maxWaitMs })
  return JSON.parse(stdout).reason
}
