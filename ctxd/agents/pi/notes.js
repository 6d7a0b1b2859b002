// Asks for notes through pi itself, where a request cannot be repeated as it went out. That is so on a WebSocket, with
// a compressed body, and where the provider holds the history and pi sends only what is new.
import { AsyncLocalStorage } from "node:async_hooks"

const besideMainLoop = new AsyncLocalStorage() // set during such a request, which ctxd must not retry

// An `askModel` for `askForNotes`. pi builds a request from an empty history, and ours takes its place.
const throughPi = (call, model, registry, sessionId) => async (message, signal) => {
  const body = withOneMore(withMessages(call.body, call.sent), message)
  const options = {
    signal,
    sessionId, // providers find the cached prefix by it
    transport: "sse", // the session's WebSocket remembers its last response, and must not see this one
    disableContinuation: true,
    maxRetries: 0,
    headers: model.provider === "github-copilot" ? { "X-Initiator": "agent" } : {},
    // Google's payload holds the main request's signal.
    onPayload: () => (body.config?.abortSignal ? { ...body, config: { ...body.config, abortSignal: signal } } : body),
  }
  const complete = registry.complete?.bind(registry) ?? (await olderComplete(registry, model))
  const { content, stopReason, usage } = await besideMainLoop.run(true, complete, model, { messages: [] }, options)
  signal.throwIfAborted()
  return { message: { content, stopReason, usage } }
}

// An older pi leaves the login to the caller.
async function olderComplete(registry, model) {
  const { complete } = await import("@mariozechner/pi-ai")
  const { apiKey, headers } = await registry.getApiKeyAndHeaders(model)
  return (_, context, options) =>
    complete(model, context, { ...options, apiKey, headers: { ...headers, ...options.headers } })
}
