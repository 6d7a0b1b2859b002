// Sends the model calls of opencode or pi through the gateway. `ctxd wrap` puts `const GATEWAY = ...` above this,
// and the agent's own part below.

const MODEL_CALL = /(\/messages|\/responses|\/chat\/completions|\/api\/chat|[gG]enerateContent)$/
const state = (globalThis[Symbol.for("ctxd.gateway")] ??= {}) // the agent may load this file more than once

function reroute() {
  if (state.rerouted) return
  state.rerouted = true
  const direct = globalThis.fetch
  const rerouted = (input, init) => {
    const request = input instanceof Request ? input : undefined
    const address = request?.url ?? String(input)
    const url = /^https?:/i.test(address) && !address.startsWith(GATEWAY) ? new URL(address) : undefined
    const method = init?.method ?? request?.method ?? "GET"
    if (!url || method.toUpperCase() !== "POST" || !MODEL_CALL.test(url.pathname)) return direct(input, init)
    const headers = new Headers(init?.headers ?? request?.headers)
    headers.set("x-ctxd-upstream", url.origin)
    for (const [name, value] of Object.entries(state.headers ?? {})) headers.set(name, value)
    const target = GATEWAY + url.pathname + url.search
    return direct(request ? new Request(target, request) : target, { ...init, headers })
  }
  globalThis.fetch = Object.assign(rerouted, direct)
}
