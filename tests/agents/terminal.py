"""A real agent at the keyboard: it runs under a tmux server of its own, inside the sandbox, and its screen is read."""

import contextlib
import os
import shutil
import signal
import subprocess
import time

from tests.agents.sandbox import bare_environment, installed, isolated
from tests.harness import eventually

_WAIT_S = 90


class Terminal:
    def __init__(self, agent, model):
        self._agent, self._home, self.model = agent, agent.home, model

    def tmux(self, *arguments):
        """With -N no server is started, so nothing can run outside the sandbox."""
        command = [shutil.which("tmux"), "-N", "-u", "-S", self._home / "tmux", *arguments]
        done = subprocess.run(command, env=bare_environment(self._home), capture_output=True, text=True)
        return done.stdout if done.returncode == 0 else None

    @property
    def screen(self):
        return self.tmux("capture-pane", "-p", "-J") or ""

    def wait_for(self, text):
        """The screen, once it shows the text."""
        return self._once(lambda screen: text in screen, f"no {text!r}")

    def wait_until_gone(self, text):
        self._once(lambda screen: text not in screen, f"still {text!r}")

    def wait_until_idle(self):
        self.wait_until_gone(self._agent.busy)

    def _once(self, holds, complaint):
        try:
            return eventually(lambda: holds(screen := self.screen) and screen, _WAIT_S)
        except AssertionError:
            raise AssertionError(f"{complaint} on the screen:\n{self.screen}") from None

    def type(self, line):
        """As a marked paste, or the agent would guess from the timing whether Enter is part of one."""
        before = self.screen.count(echo := line.strip())
        self.tmux("set-buffer", line, ";", "paste-buffer", "-dp")
        self._once(lambda screen: screen.count(echo) > before, f"no echo of {line!r}")
        time.sleep(self._agent.pause_before_enter_s)
        self.tmux("send-keys", "Enter")


@contextlib.contextmanager
def at_the_keyboard(agent, window=None):
    server = [shutil.which("tmux"), "-u", "-f", "/dev/null", "-S", agent.home / "tmux", "-D"]
    environment = agent.environment | {"LANG": "C.UTF-8"}
    with isolated(agent.home, server, environment, [], window, stdin=subprocess.DEVNULL) as (_, model):
        terminal = Terminal(agent, model)
        eventually(lambda: terminal.tmux("list-sessions") is not None)
        size = ["-x", "160", "-y", "120"]
        pid = terminal.tmux(
            "new-session", "-dPF", "#{pane_pid}", *size, "-c", agent.project, *installed(agent.interactive())
        )
        try:
            terminal.wait_for(agent.ready)
            yield terminal
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(int(pid), signal.SIGKILL)
