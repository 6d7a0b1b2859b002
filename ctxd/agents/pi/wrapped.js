// pi's part of the script of `ctxd wrap`. Most of pi's requests name no session.
export default async function (pi) {
  reroute()
  offerCommand(pi)
  const describe = (_, ctx) => {
    const limit = JSON.stringify(limitFacts(pi, ctx))
    process.env.CTXD_SESSION = ctx.sessionManager.getSessionId() // a tool's shell takes pi's own environment
    state.headers = { "x-ctxd-session": ctx.sessionManager.getSessionId(), "x-ctxd-limit": limit }
  }
  pi.on("session_start", describe)
  pi.on("context", describe) // the model and the settings may change at any call
}
