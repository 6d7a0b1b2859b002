// What /ctxd shows. It never throws. `tokens` is the agent's own count, which the daemon gets only at the next call.
import { execFile } from "node:child_process"

function commandText(words, session_id, cwd, tokens) {
  const payload = { hook_event_name: "ctxd.command", prompt: `/ctxd ${words ?? ""}`, session_id, cwd, tokens }
  const [program, ...args] = CTXD.command
  const output = new Promise((resolve) => {
    const child = execFile(program, args, { timeout: CTXD.maxWaitMs }, (_, stdout) => resolve(stdout))
    child.stdin.on("error", () => {}).end(JSON.stringify(payload))
  })
  return output.then((text) => JSON.parse(text).reason).catch(() => "ctxd gave no answer. See `ctxd doctor`.")
}
