"""opencode and both generations of pi, in a window small enough to fill three times in a test."""

from tests.agents.model import Step
from tests.agents.profiles import FILE_SERVER, Opencode, Pi, write
from tests.harness import TOOLS

WINDOW = 60_000


class SmallOpencode(Opencode):
    window = WINDOW

    def run_script(self, folder):
        code = f'const found = await tools.fs.list_directory({{path: "{folder}"}}); return JSON.stringify(found).length'
        return self.run([Step("execute", {"code": code})], OPENCODE_EXPERIMENTAL_CODE_MODE="1")


class SmallPi(Pi):
    window = WINDOW


class CurrentPi(SmallPi):
    program = (TOOLS / "pi/bin/node", TOOLS / "pi/node_modules/.bin/pi")
    ready = "ctxd.js"  # in its list of what it has loaded

    def interactive(self):
        return [*self.program, "--provider", "mock", "--model", "m1"]

    def command(self, prompt, *options):
        return [*self.program, *super().command(prompt, *options)[1:]]

    def run_script(self, folder):
        servers = {"fs": {"command": FILE_SERVER, "args": [str(self.project)]}}
        write(self.home / ".pi/agent/mcp.json", {"mcpServers": servers})
        code = f'return JSON.stringify(await tools.mcp__fs__list_directory({{path: "{folder}"}})).length'
        return self.run([Step("codemode", {"code": code})])
