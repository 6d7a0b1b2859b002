// Loaded by `ctxd continue` where ctxd's own plugin is not. It adds the brief to the first message.
import { readFileSync } from "node:fs"

export default async function () {
  return {
    "chat.message": async (_, { parts }) => {
      const [brief, typed] = [process.env.CTXD_BRIEF, parts.find(({ type }) => type === "text")]
      if (!brief || !typed) return
      delete process.env.CTXD_BRIEF
      typed.text += `\n\n${readFileSync(brief, "utf8")}`
    },
  }
}
