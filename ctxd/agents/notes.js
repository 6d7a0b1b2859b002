// Asks the agent's own model for notes, beside the main loop. Nothing waits for this, and the user sees none of it.
const NOTES_LIMIT_MS = 5 * 60 * 1000
const MAX_ANSWER_BYTES = 2 ** 24 // of a stream, which is many times the size of its words

// `askModel(message, signal)` sends the call's request again with that message at its end, and gives what came of it.
// Once `ended` aborts, nothing here keeps the process alive.
async function askForNotes(call, askModel, ended = new AbortController().signal) {
  const tell = (fields) => call.tell(fields, (payload) => askQuietly(payload, ended))
  try {
    const { id, message } = await tell({ wantsQuestion: JSON.stringify(call.body) })
    if (!id) return
    const late = AbortSignal.timeout(NOTES_LIMIT_MS)
    const failed = () => ({ failure: late.aborted ? "no answer in time" : "the request failed" })
    await tell({ answers: id, ...(await askModel(message, AbortSignal.any([late, ended])).catch(failed)) })
  } catch {
    // The cut goes ahead without notes.
  }
}

// An `askModel` for a request that went through `fetch`. The daemon reads the reply.
const byRepeating = (taken) => async (message, signal) => {
  const init = withBody(taken.init, withOneMore(JSON.parse(taken.init.body), message))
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

const withOneMore = (body, message) => withMessages(body, [...messagesIn(body), message])
