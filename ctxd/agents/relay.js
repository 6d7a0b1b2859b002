// Asks the daemon what to do about a payload. `ask` never throws: with no answer, it asks nothing of the agent.
import { spawn } from "node:child_process"
import { statSync } from "node:fs"
import { createConnection } from "node:net"

const SILENCE_MS = 2000 // a daemon at work says `ctxd.busy` twice a second
const REST_MS = 30000 // how long a daemon that went silent is left alone
const MAX_REPLY_CHARS = 2 ** 28
const MAX_ADDRESS_BYTES = 107
const LATE = "the daemon did not answer in time"
const OLDER = "the daemon is of an older ctxd: restart it"

let restUntil = 0
let complained = false

// `show(line, level)` is for the user.
async function ask(payload, show) {
  const tellUser = (line, level) => (async () => show(line, level))().catch(() => {})
  if (process.env.CTXD_IN_DELEGATE || Date.now() < restUntil) return {}
  try {
    const reply = await exchange(payload)
    complained = false
    if (typeof reply?.line === "string") tellUser(reply.line, "info")
    return reply ?? {}
  } catch (error) {
    if (error.message === LATE) restUntil = Date.now() + REST_MS
    if (!complained) {
      complained = true
      tellUser(`ctxd: ${error.message}; outputs pass unchanged. See \`ctxd doctor\`.`, "warning")
    }
    return {}
  }
}

// For work in the background. Its failure is not shown, and does not keep the main loop from the daemon.
const askQuietly = async (payload, signal) => (await exchange(payload, signal).catch(() => {})) ?? {}

async function exchange(payload, signal) {
  signal?.throwIfAborted()
  const path = (!CTXD.pinned && process.env.CTXD_SOCKET) || CTXD.socket
  return isOwnSocket(path) ? overSocket(path, payload, signal) : overCommand(payload, signal)
}

function isOwnSocket(path) {
  if (Buffer.byteLength(path) > MAX_ADDRESS_BYTES) return false
  return statSync(path, { throwIfNoEntry: false })?.uid === process.getuid()
}

function overSocket(path, payload, signal) {
  const disabled = Boolean(process.env.CONTEXT_MODE_DISABLED)
  const request = JSON.stringify({ type: "ctxd.hook", agent: CTXD.agent, payload, disabled })
  const socket = createConnection({ path, signal })
  const deadline = Date.now() + CTXD.maxWaitMs
  let silence
  return new Promise((resolve, reject) => {
    // The agent may have kept this thread busy past the timer, so bytes that wait are read before giving up.
    const listen = () => {
      clearTimeout(silence)
      silence = setTimeout(() => (silence = setTimeout(giveUp, 100)), SILENCE_MS)
    }
    const giveUp = () => reject(new Error(LATE))
    let unfinished = ""
    socket.setEncoding("utf8")
    socket.on("data", (chunk) => {
      listen()
      if (Date.now() > deadline || unfinished.length > MAX_REPLY_CHARS) return giveUp()
      const lines = chunk.split("\n")
      lines[0] = unfinished + lines[0]
      unfinished = lines.pop()
      for (const frame of lines.map(parse)) {
        // A daemon that states no protocol has not checked ours.
        if (frame?.type === "ctxd.hook.reply") return frame.protocol ? resolve(frame.reply) : reject(new Error(OLDER))
        if (frame?.type !== "ctxd.busy") return reject(new Error(frame?.message ?? "the daemon's answer made no sense"))
      }
    })
    socket.on("error", (error) => reject(new Error(`no daemon answers at ${path} (${error.code})`)))
    socket.on("close", () => reject(new Error("the daemon hung up")))
    socket.write(`{"type":"ctxd.hello","heartbeat":true}\n${request}\n`)
    listen()
  }).finally(() => {
    clearTimeout(silence)
    socket.destroy()
  })
}

// `ctxd hook` finds a socket that has moved since the install, and reaches one whose path is too long for Node.
function overCommand(payload, signal) {
  return new Promise((resolve, reject) => {
    const [program, ...args] = CTXD.command
    const child = spawn(program, args, { signal })
    const timer = setTimeout(() => child.kill(), CTXD.maxWaitMs).unref()
    let output = ""
    let problem = ""
    child.stdout.setEncoding("utf8").on("data", (chunk) => (output += chunk))
    child.stderr.setEncoding("utf8").on("data", (chunk) => (problem += chunk))
    child.on("error", reject)
    child.on("close", () => {
      clearTimeout(timer)
      problem && !output ? reject(new Error(problem.replace(/^ctxd: |;[^]*$/g, ""))) : resolve(parse(output))
    })
    child.stdin.on("error", () => {}).end(JSON.stringify(payload))
  })
}

function parse(text) {
  try {
    return JSON.parse(text)
  } catch {
    return undefined
  }
}
