// The plugin's entry: register.js, and one check. Claude Code asks before `cat originals/3*`, but it does not know that
// `ctxd get` reads files, and it lets `echo` list any folder. Either turns a wildcard into another project's links.
import { register as registerRelay } from "./register.js"

const WORD = /(?:"[^"]*"|'[^']*'|\\.|[^\s;&|()<>`"'\\])+/g

function isWildcardForOriginals(word, cwd, home) {
  if (!/[*?[]/.test(word)) return false
  const bare = word.replace(/"([^"]*)"|'([^']*)'|\\(.)/g, "$1$2$3")
  const path = bare.replace(/^(~|\$HOME|\$\{HOME\})(?=\/)/, () => home)
  const names = []
  for (const name of (path.startsWith("/") ? path : `${cwd}/${path}`).split("/")) {
    if (name === "..") names.pop()
    else if (name && name !== ".") names.push(name)
  }
  const folder = names.slice(0, -1)
  const isLiteral = `/${folder.join("/")}` === CTXD.originals // the store's own path may hold a wildcard's characters
  if (isLiteral) return /[*?[]/.test(names.at(-1))
  return new RegExp(`^${folder.map(asPattern).join("")}$`).test(CTXD.originals)
}

function asPattern(name) {
  if (name === "**") return "(/[^/.][^/]*)*"
  const part = (text) => (/^(\*|\{.)/.test(text) ? "[^/]*" : /^(\?|\[.)/.test(text) ? "[^/]" : `\\${text}`)
  const notHidden = /^[*?]/.test(name) ? "(?!\\.)" : ""
  return `/${notHidden}${name.replace(/\*+|\{[^}]*\}|\[[^\]]+\]|[?.+^$(){}|[\]\\]/g, part)}`
}

// It only takes back what would have run unasked, and not what a rule of the user's own allows.
async function keepToLinks($, e, next) {
  const verdict = await next(e)
  const isUsersRule = verdict.rule && !CTXD.fetchCommands.some((command) => verdict.rule.includes(command))
  if (verdict.decision !== "allow" || isUsersRule) return verdict
  const [cwd, home] = [await $.session.cwd(), await $.env.get("HOME")]
  const words = e.input.command.match(WORD) ?? []
  const reaches = words.some((word) => isWildcardForOriginals(word, cwd, home))
  return reaches ? { decision: "deny", reason: CTXD.onlyLinks } : verdict
}

export const register = (on) => {
  registerRelay(on)
  on("tool.check", { tool: "Bash" }, keepToLinks)
}
