// Has the daemon fit each request to the model's window, and retries one that overflows or whose cut is refused.
// The agent keeps its whole history and knows nothing of a cut, so every request needs the same edits again.
import { createHash } from "node:crypto"
import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, utimesSync, writeFileSync } from "node:fs"
import { isDeepStrictEqual } from "node:util"

const MAX_SESSIONS = 64 // in memory; the others are read again
const DAY_MS = 24 * 3600 * 1000
const KEEP_EDITS_MS = 90 * DAY_MS // from their last use
const MAX_ERROR_CHARS = 65536
const HOLD_STREAM_MS = 5000
const STREAM_OPENING = /^response\.(created|queued|in_progress)$/
const WRAPPER = Symbol.for("ctxd.fetch")

// What the model has seen of ctxd's in one session. It is on disk too, to outlast both the daemon and the agent.
class Edits {
  static #open = new Map()
  cut // `messages` stand for the first `covered` ones; `lastGone` is the id of the newest call that left
  notices = {} // by the id of the message that each follows
  errors = {} // a failed call's shortened text, by its id
  #path
  #saved
  #file // which one it was read from or saved as: `ctxd forget` replaces or removes it

  static of(session) {
    const held = Edits.#open.get(session)
    const edits = held && held.#file === held.#fileNow() ? held : new Edits(session)
    Edits.#open.delete(session)
    Edits.#open.set(session, edits)
    if (Edits.#open.size > MAX_SESSIONS) Edits.#open.delete(Edits.#open.keys().next().value)
    return edits
  }

  static sweep() {
    for (const name of attempt(() => readdirSync(CTXD.edits)) ?? []) {
      const path = `${CTXD.edits}/${name}`
      attempt(() => Date.now() - statSync(path).mtimeMs > KEEP_EDITS_MS && rmSync(path))
    }
  }

  constructor(session) {
    this.#path = `${CTXD.edits}/${sha256(session).slice(0, 20)}` // named like an original, so a purge takes it
    this.#file = this.#fileNow()
    Object.assign(this, parse(attempt(() => readFileSync(this.#path, "utf8"))))
    this.#saved = JSON.stringify(this)
  }

  #fileNow() {
    const file = attempt(() => statSync(this.#path))
    if (file && Date.now() - file.mtimeMs > DAY_MS) attempt(() => utimesSync(this.#path, new Date(), new Date()))
    return file && `${file.ino} ${file.size}`
  }

  // The agent's own summariser gets its whole history, which may by now be many windows long. These two bring that
  // down to what the model itself last saw. The user's words stay.
  dropWhatWasCut(lists, isUsers, callIdsOf) {
    const all = lists.flat()
    const end = all.findLastIndex((message) => callIdsOf(message).includes(this.cut?.lastGone))
    const gone = new Set(all.slice(0, end + 1).filter((message) => !isUsers(message)))
    for (const list of lists) list.splice(0, list.length, ...list.filter((message) => !gone.has(message)))
  }

  dropCut() {
    this.cut = undefined
    this.save()
  }

  stubsByCallId() {
    const textOf = (content) => (Array.isArray(content) ? content.map(({ text }) => text).join("\n") : content)
    const stubs = resultsIn(this.cut?.messages ?? []).map((each) => [idOf(each), textOf(each.content ?? each.output)])
    return new Map(stubs)
  }

  save() {
    const json = JSON.stringify(this)
    if (json === this.#saved || this.#file !== this.#fileNow()) return
    attempt(() => {
      mkdirSync(CTXD.edits, { recursive: true, mode: 0o700 })
      writeFileSync(`${this.#path}.${process.pid}`, json, { mode: 0o600 })
      renameSync(`${this.#path}.${process.pid}`, this.#path)
      this.#saved = json
      this.#file = this.#fileNow()
    })
  }
}

// One request to the model. `tell(fields, via)` takes a payload to the daemon, by way of `ask` unless told otherwise.
class ModelCall {
  cuts = false // whether the daemon answered, and makes room in this session
  sent // the messages as they were fitted
  notesAreDue = false
  taken // what `fetch` was given, once the provider has accepted that

  // Undefined for what is no turn of the conversation: a title or a summary has no past, and at most a dummy tool.
  static of(session, body, tell) {
    const messages = messagesIn(body)
    if (!messages || process.env.CTXD_WRAPPED === CTXD.agent) return undefined // a gateway fits those
    const hasPast = messages.some((each) => /^(assistant|model)$/.test(each.role) || each.call_id)
    if (!hasPast && !(body.tools?.length > 1)) return undefined
    return Object.assign(new ModelCall(), { edits: Edits.of(session), body, tell })
  }

  async fitted() {
    const own = messagesIn(this.body)
    const reply = await this.tell({ request: JSON.stringify(this.body) })
    let plan = reply.messages?.map((each) => (typeof each === "number" ? each : JSON.parse(each)))
    this.cuts = reply.cuts === true
    this.notesAreDue = reply.notes === true
    if (plan) {
      this.edits.cut = lastingPart(plan, own)
      this.edits.save()
    } else if (reply.cuts !== false) plan = repeated(this.edits.cut, own)
    this.sent = plan ? carriedOut(plan, own) : own
    return plan ? withMessages(this.body, this.sent) : this.body
  }

  // The agent sees the provider's refusal only once the daemon allows no more retries, or can cut no more.
  async send(fetch, url, init) {
    for (let retries = 0; ; retries++) {
      const response = await fetch(url, init)
      try {
        const error = this.cuts ? await errorIn(response, "input" in this.body) : undefined
        if (response.ok && error === undefined) this.taken = { fetch, url, init }
        const advice = error !== undefined && (await this.tell({ error, status: response.status }))
        if (!advice?.retry || retries === CTXD.maxRetries) return response
        if (advice.undo) this.edits.dropCut() // the daemon's next answer may be to send the history whole
        const refused = JSON.stringify(this.sent)
        await this.fitted()
        if (JSON.stringify(this.sent) === refused) return response
        const body = JSON.parse(init.body)
        // Another plugin may have hidden something in the messages since they were fitted. A retry would show it.
        if (!isDeepStrictEqual(messagesIn(body), JSON.parse(refused))) return response
        init = withBody(init, withMessages(body, this.sent))
      } catch {
        return response
      }
      response.body?.cancel().catch(() => {})
    }
  }
}

// `handle(fetch, url, init)` sees each request with a body of text, once: a reloaded plugin takes its old one's place,
// and if another plugin has wrapped `fetch` since, our earlier wrapper lets all pass.
function wrapFetch(handle) {
  const current = (globalThis[WRAPPER] ??= {})
  current.handle = handle
  if (globalThis.fetch === current.wrapper) return
  const inner = globalThis.fetch
  const wrapper = (url, init) =>
    wrapper === current.wrapper && typeof init?.body === "string" ? current.handle(inner, url, init) : inner(url, init)
  globalThis.fetch = current.wrapper = Object.assign(wrapper, inner)
}

function withBody(init, body) {
  const headers = new Headers(init.headers)
  headers.delete("content-length")
  return { ...init, headers, body: JSON.stringify(body) }
}

const historyKey = (body) => ["messages", "input", "contents"].find((key) => Array.isArray(body?.[key]))
const messagesIn = (body) => body?.[historyKey(body)] ?? (body?.request && messagesIn(body.request))

function withMessages(body, messages) {
  const key = historyKey(body)
  return key ? { ...body, [key]: messages } : { ...body, request: withMessages(body.request, messages) }
}

// A plan lists the messages to send: each is new, or the index of one of the agent's own.
const carriedOut = (plan, own) => plan.map((each) => (typeof each === "number" ? own[each] : each))

// Without the unchanged messages at the end, which may yet grow, and without cache marks, which move on.
function lastingPart(plan, own) {
  let [length, covered] = [plan.length, own.length]
  while (length && plan[length - 1] === covered - 1) [length, covered] = [length - 1, covered - 1]
  const messages = JSON.parse(JSON.stringify(plan.slice(0, length), unmarked))
  const before = own.slice(0, covered)
  const kept = new Set(resultsIn(carriedOut(messages, own)).map(idOf))
  const lastGone = resultsIn(before).map(idOf).findLast((id) => !kept.has(id))
  return { covered, digest: digestOf(before), messages, lastGone }
}

const idOf = (part) => part.tool_use_id ?? part.tool_call_id ?? (part.output === undefined ? undefined : part.call_id)
const resultsIn = (messages) => messages.flatMap((each) => [each, each.content ?? []].flat()).filter(idOf)

function repeated(cut, own) {
  if (!cut || cut.digest !== digestOf(own.slice(0, cut.covered))) return undefined
  return [...cut.messages, ...[...own.keys()].slice(cut.covered)]
}

// A system prompt may hold the date, and a string becomes a block while it carries a cache mark.
function digestOf(messages) {
  const essence = (message) => {
    if (/^(system|developer)$/.test(message.role)) return null
    const { content } = message
    return typeof content === "string" ? { ...message, content: [{ type: "text", text: content }] } : message
  }
  return sha256(JSON.stringify(messages.map(essence), unmarked))
}

async function errorIn(response, mayFailInStream) {
  if (!response.ok) return (await response.clone().text()).slice(0, MAX_ERROR_CHARS)
  if (!mayFailInStream || !response.body) return undefined
  // The Responses API accepts a request that is too long, and then says so before any output.
  const reader = response.clone().body.getReader()
  let timer
  const late = new Promise((resolve) => (timer = setTimeout(resolve, HOLD_STREAM_MS)))
  const event = await Promise.race([firstEvent(reader).catch(() => {}), late])
  clearTimeout(timer)
  reader.cancel().catch(() => {})
  if (event?.type === "error") return JSON.stringify(event)
  return event?.type === "response.failed" ? JSON.stringify({ error: event.response?.error }) : undefined
}

async function firstEvent(reader) {
  const decoder = new TextDecoder()
  let unfinished = ""
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (unfinished + decoder.decode(chunk.value, { stream: true })).split("\n")
    unfinished = lines.pop()
    const events = lines.filter((line) => line.startsWith("data:")).map((line) => parse(line.slice(5)))
    const event = events.find((each) => each && !STREAM_OPENING.test(each.type))
    if (event) return event
  }
}

const unmarked = (key, value) => (key === "cache_control" ? undefined : value)
const sha256 = (text) => createHash("sha256").update(text).digest("hex")

// The file of edits only backs the daemon up, so the agent goes on without it.
function attempt(action) {
  try {
    return action()
  } catch {
    return undefined
  }
}
