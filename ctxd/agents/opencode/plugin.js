// opencode's hooks, passed to the daemon. An exception in one becomes the tool's result: only a refusal may escape.
const PROTOCOL = 1 // of the payloads below; hooks.py states the same
const MAX_REMEMBERED = 4096

function remember(map, key, value) {
  map.delete(key)
  map.set(key, value)
  if (map.size > MAX_REMEMBERED) map.delete(map.keys().next().value)
}

const quietly = (hook) => (input, output) => hook(input, output).catch(() => {})

// One process may serve several folders, each with a plugin of its own, and they all share `fetch`.
const callers = new Map() // session -> what makes a ModelCall of its request
const fitted = new Map() // session -> whether its latest request could be fitted

async function fitAndFetch(fetch, url, init) {
  let call
  try {
    const headers = new Headers(init.headers)
    const session = headers.get("x-opencode-session-id") ?? headers.get("x-opencode-session")
    const signed = headers.has("x-amz-date") // AWS signs the body
    call = signed ? undefined : callers.get(session)?.(JSON.parse(init.body))
    if (call) {
      const body = await call.fitted()
      remember(fitted, session, call.cuts)
      if (body !== call.body) init = withBody(init, body)
    }
  } catch {
    call = undefined
  }
  if (!call) return fetch(url, init)
  const response = await call.send(fetch, url, init)
  if (call.notesAreDue && call.taken) askForNotes(call)
  return response
}

export const Ctxd = async ({ client, directory: cwd }) => {
  Edits.sweep()
  const links = new LinkAccess(cwd)
  let compaction // opencode's settings for its own
  const limits = new Map() // provider/model -> its limits
  const summaries = new Map() // ids of the messages that are compaction summaries
  const compacting = new Map() // sessions whose next history goes to the summariser
  const waiting = new Map() // session -> a notice for its next request
  const toldErrors = new Map() // ids of the failed calls that the daemon has been told of

  const toast = (message, variant) =>
    process.argv.includes("run") ? console.error(message) : client.tui.showToast({ body: { message, variant } })
  // Requests that do not go through `fetch`, or are signed, cannot be fitted. The first one shows which it is.
  const isFitted = (session) => fitted.get(session) ?? true
  const tell = (hook, input, output, via = ask) =>
    via({ protocol: PROTOCOL, hook, input, output, cwd, fitted: isFitted(input.sessionID) }, toast)
  const keep = (session, { notice }) => typeof notice === "string" && remember(waiting, session, notice)

  async function reportUsage(sessionID, messages) {
    const calls = messages.map(({ info }) => info).filter((info) => info.role === "assistant")
    const info = calls.reduce((latest, next) => (latest?.time.created > next.time.created ? latest : next), undefined)
    if (!info) return
    const limit = limits.get(`${info.providerID}/${info.modelID}`)
    keep(sessionID, await tell("usage", { sessionID, info, limit }))
  }

  // No tool hook fires for a call that failed. opencode builds each request anew from its own records, so the
  // shortened text is put in again each time. One that the model has already answered stays as the model saw it.
  async function tierErrors(sessionID, messages) {
    const { errors } = Edits.of(sessionID)
    const latest = messages.findLast(({ info, parts }) => info.role === "assistant" && parts.length)
    for (const part of messages.flatMap(({ parts }) => parts)) {
      const { id, tool, callID, state } = part
      if (state?.status !== "error") continue
      if (!errors[id] && !toldErrors.has(id) && latest.parts.includes(part)) {
        const reply = await tell("tool.error", { sessionID, tool, callID, args: state.input }, { output: state.error })
        remember(toldErrors, id, true)
        if (typeof reply.output === "string") errors[id] = reply.output
        keep(sessionID, reply)
      }
      state.error = errors[id] ?? state.error
    }
  }

  function addNotices(sessionID, messages) {
    const { notices } = Edits.of(sessionID)
    if (waiting.has(sessionID)) notices[messages.at(-1).info.id] ??= waiting.get(sessionID)
    waiting.delete(sessionID)
    const user = messages.find(({ info }) => info.role === "user").info
    for (let at = messages.length - 1; at >= 0; at--) {
      const { id } = messages[at].info
      if (!notices[id]) continue
      const part = { type: "text", text: notices[id], synthetic: true }
      messages.splice(at + 1, 0, { info: { ...user, id: `${id}-ctxd` }, parts: [part] })
    }
  }

  function showAsCut(sessionID, messages) {
    const edits = Edits.of(sessionID)
    const callIdsOf = ({ parts }) => parts.flatMap(({ callID }) => callID ?? [])
    edits.dropWhatWasCut([messages], ({ info }) => info.role === "user", callIdsOf)
    const stubs = edits.stubsByCallId()
    for (const { callID, state } of messages.flatMap(({ parts }) => parts))
      if (state?.output && stubs.has(callID)) state.output = stubs.get(callID)
  }

  return {
    config: quietly(async (config) => {
      compaction = config.compaction
      links.grant(config)
      offerCommand(config)
    }),
    "command.execute.before": answerCommand(client, cwd),
    event: quietly(async ({ event: { type, properties } }) => {
      if (type === "message.updated" && properties.info.summary === true && !properties.info.time.completed)
        remember(summaries, properties.info.id, true)
      if (type === "session.error" && properties.sessionID) await tell(type, properties)
    }),
    "chat.message": quietly(async ({ sessionID }, { parts }) => {
      const typed = parts.filter(({ type, ignored }) => type === "text" && !ignored)
      keep(sessionID, await tell("chat.message", { sessionID }, { parts: typed }))
    }),
    "chat.params": quietly(async ({ sessionID, agent, model: { providerID, id: modelID, limit } }) => {
      remember(limits, `${providerID}/${modelID}`, limit)
      if (agent === "title" || agent === "compaction") return // these may have a model of their own
      const outputCap = Number(process.env.OPENCODE_EXPERIMENTAL_OUTPUT_TOKEN_MAX)
      const input = { sessionID, info: { modelID }, limit, compaction, outputCap }
      const about = (fields, via) => tell("model.call", input, fields, via)
      remember(callers, sessionID, (body) => ModelCall.of(sessionID, body, about))
      remember(fitted, sessionID, process.env.CTXD_WRAPPED === CTXD.agent)
      wrapFetch(fitAndFetch)
    }),
    "shell.env": quietly(async ({ sessionID }, { env }) => sessionID && (env.CTXD_SESSION = sessionID)),
    "tool.execute.before": async ({ tool }, { args }) => {
      const refusal = links.refusal(tool, args ?? {})
      if (refusal) throw new Error(refusal)
      // Given a file, opencode's grep searches all of that file's folder.
      const ref = tool === "grep" && typeof args?.path === "string" && links.refAt(args.path)
      if (ref) args.include = ref
    },
    "tool.execute.after": quietly(async (input, output) => {
      const { exit, outputPath } = output.metadata ?? {}
      const sent = { output: output.output, content: output.content, metadata: { exit, outputPath } }
      const reply = await tell("tool.execute.after", input, sent)
      if (typeof reply.output === "string") output.output = reply.output
      if (Array.isArray(reply.content)) output.content = reply.content
      keep(input.sessionID, reply)
    }),
    "experimental.session.compacting": quietly(async ({ sessionID }) => remember(compacting, sessionID, true)),
    "experimental.chat.messages.transform": quietly(async (_, { messages }) => {
      const { sessionID } = messages[0].info
      await tierErrors(sessionID, messages)
      if (compacting.delete(sessionID)) return showAsCut(sessionID, messages)
      await reportUsage(sessionID, messages)
      addNotices(sessionID, messages)
      Edits.of(sessionID).save()
    }),
    "experimental.text.complete": quietly(async ({ sessionID, messageID }, output) => {
      const summary = summaries.has(messageID)
      const { notice } = await tell("text.complete", { sessionID, summary }, output)
      if (summary) {
        waiting.delete(sessionID)
        compacting.delete(sessionID)
      }
      if (typeof notice === "string") output.text += `\n\n${notice}`
    }),
  }
}
