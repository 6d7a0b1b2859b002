"""How to point each real agent at the mock model, and what it calls its tools. None of this mentions ctxd."""

import json
import subprocess

from tests.agents.model import Step
from tests.agents.sandbox import PROGRAMS, URL, run_isolated

FILE_SERVER = str(PROGRAMS / "mcp-server-filesystem")


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))


class Agent:
    """Permissions are as narrow as the agent can make them: `./check` and the MCP server, and nothing else."""

    window = 200_000
    busy = "esc to interrupt"  # on its screen during a turn
    pause_before_enter_s = 0

    def __init__(self, home):
        self.home, self.project = home, home / "project"
        self.project.mkdir()
        subprocess.run(["git", "init", "-q"], cwd=self.project, check=True)
        self.configure()

    def run(self, script, *options, prompt="Run the checks.", window=None, **environment):
        """With a `window` the model is strict."""
        command = self.command(prompt, *options)
        return run_isolated(self.home, command, self.environment | environment, script, window=window)


class Claude(Agent):
    name = "claude"
    window = 180_000  # without what it keeps for the answer
    ready = "for shortcuts"
    environment = {  # noqa: RUF012
        "ANTHROPIC_BASE_URL": URL,
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }

    def configure(self):
        write(self.home / ".claude/settings.json", {"permissions": {"allow": ["Bash(./check:*)", "mcp__fs", "Agent"]}})
        write(self.home / "mcp.json", {"mcpServers": {"fs": {"command": FILE_SERVER, "args": [str(self.project)]}}})

    def command(self, prompt, *options):
        mode = ["--model", "claude-sonnet-4-5", "--permission-mode", "default"]
        return ["claude", "-p", prompt, *mode, *options, "--mcp-config", self.home / "mcp.json"]

    def interactive(self):
        """The command, with the questions of a first start answered."""
        answers = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": ["dummy"]}}
        write(self.home / ".claude.json", answers | {"projects": {str(self.project): {"hasTrustDialogAccepted": True}}})
        return ["claude", "--model", "claude-sonnet-4-5", "--permission-mode", "default"]

    def shell(self, command, **step):
        return Step("Bash", {"command": command}, **step)

    def read(self, path):
        return Step("Read", {"file_path": str(path)})

    def mcp(self, tool, path):
        return Step(f"mcp__fs__{tool}", {"path": str(path)})

    def delegate(self, task):
        args = {"description": "Check", "prompt": task, "subagent_type": "general-purpose", "run_in_background": False}
        return Step("Agent", args)


class Opencode(Agent):
    name = "opencode"
    ready, busy = "Ask anything", "esc interrupt"
    environment = {  # noqa: RUF012
        f"OPENCODE_DISABLE_{what}": "1" for what in ("MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
    }

    def configure(self):
        folder = self.home / ".config/opencode"
        models = {"m1": {"limit": {"context": self.window, "output": 8000}}}
        provider = {"npm": "@ai-sdk/anthropic", "options": {"baseURL": f"{URL}/v1", "apiKey": "dummy"}}
        settings = {
            "model": "mock/m1",
            "provider": {"mock": provider | {"models": models}},
            "permission": {"bash": {"*": "ask", "./check *": "allow"}},
            "mcp": {"fs": {"type": "local", "command": [FILE_SERVER, str(self.project)]}},
        }
        write(folder / "opencode.json", settings)
        # With these it does not try to download its plugin types as it starts.
        package = {"dependencies": {"@opencode-ai/plugin": "*"}}
        write(folder / "package.json", package)
        write(folder / "package-lock.json", {"packages": {"": package}})
        (folder / "node_modules").mkdir()

    def command(self, prompt, *options):
        return ["opencode", "run", *options, prompt]

    def interactive(self):
        return ["opencode"]

    def shell(self, command, **step):
        return Step("bash", {"command": command, "description": "Check"}, **step)

    def read(self, path):
        return Step("read", {"filePath": str(path)})

    def mcp(self, tool, path):
        return Step(f"fs_{tool}", {"path": str(path)})

    def delegate(self, task):
        return Step("task", {"description": "Check", "prompt": task, "subagent_type": "general"})


class Pi(Agent):
    name = "pi"
    environment = {"PI_OFFLINE": "1"}  # noqa: RUF012

    def configure(self):
        models = [{"id": "m1", "contextWindow": self.window, "maxTokens": 8000}]
        provider = {"baseUrl": URL, "api": "anthropic-messages", "apiKey": "dummy", "models": models}
        write(self.home / ".pi/agent/models.json", {"providers": {"mock": provider}})
        write(self.home / ".pi/agent/settings.json", {"compaction": {"keepRecentTokens": 10}})

    def command(self, prompt, *options):
        return ["pi", "--provider", "mock", "--model", "m1", *options, "-p", prompt]

    def shell(self, command, **step):
        return Step("bash", {"command": command}, **step)

    def read(self, path):
        return Step("read", {"path": str(path)})


class Codex(Agent):
    name = "codex"
    ready = "GPT-5.5"
    window = 258_400
    environment = {"MOCK_KEY": "dummy"}  # noqa: RUF012

    def configure(self):
        settings = f"""\
model = "gpt-5.5"
model_provider = "mock"
approval_policy = "never"
sandbox_mode = "danger-full-access"

[model_providers.mock]
name = "mock"
base_url = "{URL}/v1"
env_key = "MOCK_KEY"
wire_api = "responses"

[mcp_servers.fs]
command = "{FILE_SERVER}"
args = ["{self.project}"]
required = true

[projects."{self.project}"]
trust_level = "trusted"

[notice.model_migrations]
"gpt-5.5" = "gpt-6-sol"
"""
        write(self.home / ".codex/config.toml", settings)
        write(self.home / ".profile", 'PATH="$HOME/bin:$PATH"\n')  # its login shell starts the PATH anew

    def command(self, prompt, *options):
        return ["codex", "exec", *options, prompt]

    def interactive(self):
        return ["codex", "--no-alt-screen", "--no-daemon"]  # its background server would outlive the test

    def shell(self, command, **step):
        return Step("exec_command", {"cmd": command}, **step)

    def read(self, path):
        return self.shell(f"cat {path}")

    def mcp(self, tool, path):
        return Step(tool, {"path": str(path)}, namespace="mcp__fs")


class Gemini(Agent):
    name = "gemini"
    ready, busy = "Type your message", "(esc to c"
    pause_before_enter_s = 1  # just after a paste it takes Enter for a new line, and nothing shows when that ends
    window = 1_048_576
    environment = {  # noqa: RUF012
        "GEMINI_API_KEY": "dummy",
        "GOOGLE_GEMINI_BASE_URL": URL,
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
    }

    def configure(self):
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "model": {"compressionThreshold": 0.85},
            "mcpServers": {"fs": {"command": FILE_SERVER, "args": [str(self.project)], "trust": True}},
        }
        write(self.home / ".gemini/settings.json", f"// Comments are allowed here.\n{json.dumps(settings, indent=2)}")
        rule = '[[rule]]\ntoolName = "run_shell_command"\ncommandPrefix = "./check"\ndecision = "allow"\npriority = 1\n'
        write(self.home / ".gemini/policies/check.toml", rule)

    def command(self, prompt, *options):
        return ["gemini", "-m", "gemini-2.5-pro", *options, "-p", prompt]

    def interactive(self):
        return ["gemini", "-m", "gemini-2.5-pro"]

    def shell(self, command, **step):
        return Step("run_shell_command", {"command": command}, **step)

    def read(self, path):
        return Step("read_file", {"file_path": str(path)})

    def mcp(self, tool, path):
        return Step(f"mcp_fs_{tool}", {"path": str(path)})
