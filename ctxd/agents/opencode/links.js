// Lets the model follow links without asking, and no further. opencode grants a file only by granting its whole folder,
// which here holds every project's outputs, and a plugin cannot answer a question. So each call is checked instead.
import { homedir } from "node:os"
import { posix } from "node:path"

const REF = new RegExp(`^${CTXD.refPattern}$`)
const REF_ENDS_THE_PATH = new RegExp(`^/${CTXD.refPattern}(?![\\w/{])`)
const MAX_DETOUR_CHARS = 256 // how much longer than its plain form a path to the originals may be
const CHANGING_TOOLS = ["edit", "write", "apply_patch"]
const CHANGING_COMMAND = /(^|[;&|(`\n])\s*(rm|mv|mkdir|touch|chmod|chown)\s[^;&|\n]*$/
const COPY_COMMAND = /(^|[;&|(`\n])\s*cp\s[^;&|\n]*$/
const FETCH = new RegExp(`\\b(${CTXD.fetchCommands.join("|")})\\b`)
const UNCHECKED_CD = /(^|[;&|({`\n])\s*(cd|pushd)(\s+-\S*)*[ \t]*($|[;&|)\n]|\s[^;&|\n]*[$`*?[])/
const ONLY_HERE = "ctxd: `ctxd get` and `ctxd search` reach only this project. Run them without the `cd`."

class LinkAccess {
  #cwd
  #openedFolder = false
  #openedCommands = false

  constructor(cwd) {
    this.#cwd = cwd
  }

  grant(config) {
    this.#openedFolder = allowWhereAsked(config, "external_directory", "ask", [`${CTXD.originals}/*`])
    this.#openedCommands = allowWhereAsked(config, "bash", "allow", CTXD.fetchCommands.map((each) => `${each} *`))
  }

  // Why the call may not use what was granted; undefined if it may.
  refusal(tool, { filePath, path, workdir, patchText, command }) {
    const patched = [...String(patchText).matchAll(/^\*\*\* (?:\w+ File|Move to):(.*)/gm)].map((line) => line[1].trim())
    const paths = [filePath, path, workdir, ...patched].filter((each) => typeof each === "string")
    const shellFolder = posix.resolve(this.#cwd, typeof workdir === "string" ? workdir : ".")
    const isShell = tool === "bash" && typeof command === "string"
    if (this.#openedFolder) {
      const inside = paths.filter((each) => `${posix.resolve(this.#cwd, each)}/`.startsWith(`${CTXD.originals}/`))
      if (inside.some((each) => CHANGING_TOOLS.includes(tool) || !this.refAt(each))) return CTXD.onlyLinks
      if (isShell && goesBeyondLinks(command, shellFolder)) return CTXD.onlyLinks
    }
    // opencode asks before a `cd` out of the project, but only if the command spells out where to.
    if (this.#openedCommands && isShell && FETCH.test(command) && UNCHECKED_CD.test(command)) return ONLY_HERE
  }

  // Undefined unless the path is a link.
  refAt(path) {
    const file = posix.resolve(this.#cwd, path)
    return posix.dirname(file) === CTXD.originals && REF.test(posix.basename(file)) ? posix.basename(file) : undefined
  }
}

// The last rule that matches decides. Ours go right after the catch-all, if that asks, so the user's narrower ones win.
function allowWhereAsked(config, tool, byDefault, patterns) {
  const asTable = (rules) => (typeof rules === "string" ? { "*": rules } : (rules ?? {}))
  const all = asTable(config.permission)
  const tables = Object.entries(all).filter(([name]) => matches(name, tool))
  const own = tables.flatMap(([, rules]) => Object.entries(asTable(rules)))
  const last = own.findLastIndex(([pattern]) => /^\*+$/.test(pattern))
  const narrower = own.slice(last + 1)
  // A rule just like ours may be ours, from an earlier load. It must not switch the checks off.
  const isSettled = (wanted) => narrower.some(([pattern]) => pattern !== wanted && matches(expanded(pattern), wanted))
  const ours = patterns.filter((pattern) => !isSettled(pattern)).map((pattern) => [pattern, "allow"])
  if ((own[last]?.[1] ?? byDefault) !== "ask" || !ours.length) return false
  const rules = {}
  for (const [pattern, action] of [...own.slice(0, last + 1), ...ours, ...narrower]) {
    delete rules[pattern] // or it would keep its earlier place
    rules[pattern] = action
  }
  const { [tool]: _, ...others } = all
  config.permission = { ...others, [tool]: rules }
  return true
}

function matches(wildcard, name) {
  const pattern = wildcard.replace(/[^\w*?]/g, "\\$&").replaceAll("*", ".*").replaceAll("?", ".")
  return new RegExp(`^${pattern}$`).test(name)
}

// Whether a command names the originals in any other way than to read a link. Quotes are dropped and not parsed, since
// one misread would hide the rest of the command.
function goesBeyondLinks(command, cwd) {
  const text = unquoted(command)
  const name = posix.basename(CTXD.originals)
  for (let at = text.indexOf(name); at >= 0; at = text.indexOf(name, at + 1)) {
    const end = at + name.length
    const [before, after] = [text.slice(0, end), text.slice(end)]
    if (/^[\w.-]/.test(after) || !endsAtTheOriginals(before, cwd)) continue
    if (!REF_ENDS_THE_PATH.test(after) || CHANGING_COMMAND.test(before)) return true
    if (COPY_COMMAND.test(before) && /^\S*[ \t]*($|[;&|)\n])/.test(after)) return true // onto the link
  }
  return false
}

// A path may hold spaces, so each place where a word could begin is tried.
function endsAtTheOriginals(text, cwd) {
  const [originals, from] = [CTXD.originals, cwd].map(unquoted)
  const tail = ` ${text}`.slice(-originals.length - MAX_DETOUR_CHARS)
  const paths = [...tail.matchAll(/[\s;&|()<>`=]/g)].map(({ index }) => tail.slice(index + 1))
  return paths.some((path) => posix.resolve(from, unquoted(expanded(path))) === originals)
}

const expanded = (path) => path.replace(/^(~|\$HOME|\$\{HOME\})(?=\/)/, () => homedir())
const unquoted = (text) => text.replace(/["'\\]/g, "")
