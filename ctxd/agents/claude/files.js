// The files that a conversation has read or written. At a compaction Claude Code forgets them all, and then refuses an
// edit as "not read yet". Where the model still sees the file, one line is read on its behalf and the edit runs again.
const MAX_FILES = 64 // of one conversation
const MAX_VIEWS = 4 // of one file
const RECENT_FILES = 5 // Claude Code's own compaction names as many
const MAX_PLAN_BYTES = 65536
const FILE_TOOLS = ["Read", "Edit", "Write", "NotebookEdit"]
const NOT_READ = "File has not been read yet"
const REMINDER = "<system-reminder>"
const SAVED = { plugin: "ctxd", key: "work" } // the main conversation's, kept in its transcript for a resume

// `files` holds {path, version, views}, latest last. A view is a call that showed the file, and its text's length.
async function workOf($, loop, agentId) {
  const saved = loop.work || agentId ? undefined : await $.state.get(SAVED).catch(() => {})
  return (loop.work ??= { files: [], ...saved?.value })
}

async function save($, work, agentId) {
  if (!agentId) await $.state.set(SAVED, work, { lasts: "transcript" }).catch(() => {})
}

async function versionOf($, path) {
  const stat = await $.fs.stat(path).catch(() => {})
  return stat && `${stat.mtimeMs} ${stat.size}`
}

async function useFile($, e, next, loop) {
  const path = e.file_path ?? e.notebook_path
  const work = await workOf($, loop, e.agentId)
  const before = await versionOf($, path)
  const viewsNow = () => work.files.find((file) => file.path === path && file.version === before)?.views ?? []
  let ran = await next(e)
  if (ran.isError && ran.text?.includes(NOT_READ)) {
    if (await readIfSeen($, e.agentId, path, before, viewsNow()).catch(() => {})) ran = await next(e)
  }
  if (ran.isError || ran.deny !== undefined) return ran
  const version = e.tool === "Read" ? before : await versionOf($, path)
  const shown = e.tool === "Write" ? e.content : e.tool === "Read" && ran.result?.type !== "file_unchanged" && ran.text
  const view = typeof shown === "string" ? [{ id: e.tool_use_id, length: shown.trim().length }] : []
  const views = e.tool === "Write" ? view : [...viewsNow(), ...view].slice(-MAX_VIEWS)
  work.files = [...work.files.filter((file) => file.path !== path), { path, version, views }].slice(-MAX_FILES)
  await save($, work, e.agentId)
  return ran
}

async function readIfSeen($, agentId, path, version, views) {
  const blocks = (await $.session.messages({ as: "api", agentId })).flatMap((message) => message.content)
  const isSeen = views.some((view) => isWhole(view, blocks)) || isInAReminder(path, await $.fs.read(path), blocks)
  if (!isSeen || version !== (await versionOf($, path))) return false
  // A read of another range than the model's, so that its next one is not answered with "file unchanged".
  const [tool, input] = ["Read", { file_path: path, offset: 1, limit: 1 }]
  const { decision } = await $.tool.check({ tool, input })
  // Only a sub-agent's call can open a dialog.
  if (decision === "deny" || (agentId && decision !== "allow")) return false
  const read = await (agentId ? $.agent.call({ tool, input, agentId }) : $.tool.call({ tool, ...input }))
  return !read.isError && read.deny === undefined
}

// A stub or a summary is shorter than what it stands for.
function isWhole({ id, length }, blocks) {
  const call = blocks.find((block) => block.id === id)
  const result = blocks.find((block) => block.tool_use_id === id)?.content ?? ""
  const output = typeof result === "string" ? result : result.map((block) => block.text ?? "").join("\n")
  const shown = call?.name === "Write" ? call.input.content : output.split(`\n${REMINDER}`)[0]
  return Boolean(call) && shown?.trim().length >= length
}

// As a file that the user mentioned is, or the plan. The reminder before it may be the one that names it.
function isInAReminder(path, content, blocks) {
  const text = content.replaceAll("\r\n", "\n").trim()
  const reminders = blocks.map((block) => block.text ?? "").filter((each) => each.startsWith(REMINDER))
  const shows = (each) => each.includes(text) || each.replace(/^ *\d+[\t→]/gm, "").includes(text)
  const names = (each) => each?.includes(`"${path}"`) || each?.includes(`${path}, held:`)
  return reminders.some((each, at) => (names(each) || names(reminders[at - 1])) && shows(each))
}

// Whether a cut has kept a folder's rules in a row. Claude Code would send them again at the next read there.
async function isQuoted($, rules) {
  const [, path, text] = rules.match(/^Contents of (.+):\n([^]+)/)
  const rows = await $.session.messages()
  return rows.some((row) => row.role === "user" && row.text.includes(path) && row.text.includes(text.trim()))
}

async function notePlan($, e, loop) {
  const work = await workOf($, loop, e.agentId)
  work.planPath = e.detail?.planFilePath ?? work.planPath
  await save($, work, e.agentId)
}

// What Claude Code's own compaction restores from outside the history.
async function stateOfWork($, loop, agentId) {
  const { files, planPath } = await workOf($, loop, agentId)
  const mode = await $.state.get({ plugin: "engine", key: "mode" }).catch(() => {})
  return {
    recent_files: files.map(({ path }) => path).filter((path) => path !== planPath).slice(-RECENT_FILES),
    plan_path: planPath,
    plan: planPath && (await $.fs.read(planPath, { length: MAX_PLAN_BYTES }).catch(() => {})),
    is_planning: mode?.value === "plan",
  }
}
