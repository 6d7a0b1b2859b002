// Asks the agent's own model for notes, beside the main loop. Nothing waits for this, and the user sees none of it.
const NOTES_LIMIT_MS = 5 * 60 * 1000
const MAX_ANSWER_BYTES = 2 ** 24 // of a stream, which is many times the size of its words

// Once `ended` aborts, nothing here keeps the process alive.
async function askForNotes(call, ended = new AbortController().signal) {
  const tell = (fields) => call.tell(fields, (payload) => askQuietly(payload, ended))
  try {
    const { id, message } = await tell({ wantsQuestion: JSON.stringify(call.body) })
    if (!id) return // none are needed, or a delegate writes them
    const late = AbortSignal.timeout(NOTES_LIMIT_MS)
    const failed = () => ({ failure: late.aborted ? "no answer in time" : "the request failed" })
    const report = await repeatWith(call.taken, message, AbortSignal.any([late, ended])).catch(failed)
    await tell({ answers: id, ...report })
  } catch {
    // The cut goes ahead without notes.
  }
}

// Sends a request again just as it went out, with one more message at its end. The daemon reads the reply.
async function repeatWith(taken, message, signal) {
  const body = JSON.parse(taken.init.body)
  const init = withBody(taken.init, withMessages(body, [...messagesIn(body), message]))
  // GitHub Copilot counts a request that is marked as the user's against their premium requests.
  if (init.headers.has("x-initiator")) init.headers.set("x-initiator", "agent")
  const response = await taken.fetch(taken.url, { ...init, signal })
  if (!response.ok) {
    response.body?.cancel().catch(() => {})
    return { failure: `HTTP ${response.status}` }
  }
  const chunks = []
  let size = 0
  for await (const chunk of response.body) {
    if ((size += chunk.length) > MAX_ANSWER_BYTES) return { failure: "the answer was too large" }
    chunks.push(chunk)
  }
  return { reply: Buffer.concat(chunks).toString() }
}
