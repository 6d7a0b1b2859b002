// Sends the model calls of opencode or pi through the gateway. `ctxd wrap` puts `const GATEWAY = ...` above this.

const MODEL_CALL = /(\/messages|\/responses|\/chat\/completions|\/api\/chat|[gG]enerateContent)$/
const state = (globalThis[Symbol.for("ctxd.gateway")] ??= {}) // the agent may load this file more than once

function reroute() {
  const direct = globalThis.fetch
  const rerouted = (input, init) => {
    const request = input instanceof Request ? input : undefined
    const address = request?.url ?? String(input)
    const url = /^https?:/i.test(address) && !address.startsWith(GATEWAY) ? new URL(address) : undefined
    const method = init?.method ?? request?.method ?? "GET"
    if (!url || method.toUpperCase() !== "POST" || !MODEL_CALL.test(url.pathname)) return direct(input, init)
    const headers = new Headers(init?.headers ?? request?.headers)
    headers.set("x-ctxd-upstream", url.origin)
    if (state.session) headers.set("x-ctxd-session", state.session)
    const target = GATEWAY + url.pathname + url.search
    return direct(request ? new Request(target, request) : target, { ...init, headers })
  }
  globalThis.fetch = Object.assign(rerouted, direct)
}

export default async function (agent) {
  if (!state.rerouted) reroute()
  state.rerouted = true
  // Most of pi's requests name no session. opencode's all do, and it has no `on`.
  agent.on?.("session_start", (_, context) => {
    state.session = context.sessionManager.getSessionId()
  })
  return {}
}
