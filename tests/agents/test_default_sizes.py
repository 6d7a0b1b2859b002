"""Real agents on the models that they come with, and ctxd with no config: a cut comes before the agent would act."""

import json
from dataclasses import replace

import pytest

from tests.agents.installs import succeed
from tests.agents.model import Step
from tests.agents.plugin_profiles import CurrentPi
from tests.agents.profiles import Claude, Opencode, Pi, write
from tests.agents.sandbox import PROGRAMS, URL, run_isolated
from tests.gateway.test_real_agents import CodexCodeMode
from tests.harness import CTXD, ctxd

pytestmark = pytest.mark.agent

TASK = "Read every part."
READS = 9


class PlainClaude(Claude):
    def command(self, prompt, *options):
        return ["claude", "-p", prompt, "--permission-mode", "default", *options]


class PlainOpencode(Opencode):
    def configure(self):
        super().configure()
        provider = {"anthropic": {"options": {"baseURL": f"{URL}/v1", "apiKey": "dummy"}}}
        write(self.home / ".config/opencode/opencode.json", {"provider": provider, "enabled_providers": ["anthropic"]})


class PlainPi(Pi):
    program = ("pi",)
    environment = Pi.environment | {"ANTHROPIC_API_KEY": "dummy"}

    def configure(self):
        write(self.home / ".pi/agent/models.json", {"providers": {"anthropic": {"baseUrl": URL}}})
        write(self.home / ".pi/agent/settings.json", {"compaction": {"reserveTokens": 700_000}})

    def command(self, prompt, *options):
        return [*self.program, *options, "-p", prompt]


class PlainCurrentPi(PlainPi):
    program = CurrentPi.program


def reads(agent, limit):
    """The model counts so densely that seven of these pass the limit. A cut lowers its count in proportion."""
    sizes = []

    def counted(step):
        def answer(request):
            read = sum(len(result.text) for result in request.results)
            sizes.append(limit // 4 + read * limit // 110_000)
            return replace(step, tokens=sizes[-1])

        return answer

    for number in range(READS):
        lines = (f"part {number} line {line} has word{number * line} and little else" for line in range(260))
        write(agent.project / f"part-{number}.txt", "\n".join(lines))
    steps = [*(agent.read(agent.project / f"part-{number}.txt") for number in range(READS)), Step(text="Done.")]
    return list(map(counted, steps)), sizes


def run_with_ctxd(agent, way, script, *options):
    if way == "install":
        succeed("install", agent.name)
        return agent.run(script, *options, prompt=TASK)
    program, *arguments = agent.command(TASK, *options)
    return run_isolated(agent.home, [CTXD, "wrap", PROGRAMS / program, *arguments], agent.environment, script)


@pytest.mark.parametrize(
    ("profile", "way", "options", "limit"),
    [
        (PlainClaude, "install", [], 367_000),
        (PlainClaude, "wrap", [], 367_000),
        (PlainClaude, "wrap", ["--model", "claude-sonnet-4-6"], 167_000),
        (CodexCodeMode, "wrap", [], 244_800),
        (PlainPi, "wrap", [], 300_000),
        (PlainCurrentPi, "install", [], 300_000),
        (PlainOpencode, "install", [], 968_000),
        (PlainOpencode, "wrap", [], 968_000),
    ],
)
def test_a_cut_comes_before_the_agents_own_compaction(home, daemon, profile, way, options, limit):
    agent = profile(home)
    script, sizes = reads(agent, limit)
    run = run_with_ctxd(agent, way, script, *options)

    assert run.code == 0 and len(sizes) == READS + 1 and not run.summary_requests, (sizes, run.output[-2000:])
    (state,) = json.loads(ctxd("status", "--json").stdout)["sessions"]
    assert (state["limit"], state["limit_source"]) == (limit, "agent") and state["window"] > limit
    assert state["cuts"] and limit / 2 < max(sizes) < 1.05 * limit, sizes
    assert TASK in ctxd("handoff", cwd=agent.project).stdout.decode()
