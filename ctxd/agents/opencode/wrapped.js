// opencode's part of the script of `ctxd wrap`.
export default async function ({ client, directory }) {
  reroute()
  let settings
  return {
    config: async (config) => {
      settings = config.compaction
      offerCommand(config)
    },
    "command.execute.before": answerCommand(client, directory),
    "shell.env": async ({ sessionID }, { env }) => {
      if (sessionID) env.CTXD_SESSION = sessionID
    },
    "chat.headers": async ({ model }, { headers }) => {
      const compaction = { auto: settings?.auto, reserved: settings?.reserved }
      const outputCap = Number(process.env.OPENCODE_EXPERIMENTAL_OUTPUT_TOKEN_MAX)
      headers["x-ctxd-limit"] = JSON.stringify({ limit: model.limit, compaction, outputCap })
    },
  }
}
