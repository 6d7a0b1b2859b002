// What decides where pi compacts by itself. Both the extension and the script of `ctxd wrap` begin with this.
import { readFileSync as readSettingsFile } from "node:fs"
import { homedir as homeFolder } from "node:os"

function limitFacts(pi, ctx) {
  const { provider, id, contextWindow } = ctx.model ?? {}
  const settings = pi.getSettings ? pi.getSettings().compaction : compactionInFiles(ctx.cwd)
  const { enabled, reserveTokens } = { ...settings, ...settings?.modelOverrides?.[`${provider}/${id}`] }
  return { window: contextWindow, compaction: { enabled, reserveTokens } }
}

// An older pi does not show its settings to an extension.
function compactionInFiles(cwd) {
  const home = (process.env.PI_CODING_AGENT_DIR || "~/.pi/agent").replace(/^~(?=\/|$)/, homeFolder)
  const settingsIn = (folder) => {
    try {
      return JSON.parse(readSettingsFile(`${folder}/settings.json`, "utf8")).compaction
    } catch {
      return undefined // pi goes on without a file that it cannot read
    }
  }
  return { ...settingsIn(home), ...settingsIn(`${cwd}/.pi`) }
}
