"""Notes from the agent's own model, in the real opencode and pi."""

import itertools
import re
import threading
import time
from dataclasses import replace

import pytest

from tests.agents import over_responses
from tests.agents.installs import succeed
from tests.agents.model import MODEL_NOTES, Notes, Step
from tests.agents.over_responses import CodexCurrentPi, CodexSmallPi, ResponsesOpencode
from tests.agents.plugin_profiles import WINDOW, CurrentPi
from tests.agents.profiles import write
from tests.agents.terminal import at_the_keyboard
from tests.agents.test_plugin_cuts import current_agents, cuts, every_agent, for_each
from tests.client.mocks import completion, endpoint
from tests.engine.test_delegate_tier import config
from tests.harness import eventually

pytestmark = pytest.mark.agent

TASK = "Survey every pump. Never push to origin."
HEADING = "## A model's notes (may be wrong)"
LIMITS = {"opencode": WINDOW - 8000, "pi": WINDOW - 16_384}  # where each would compact
SLOW_S = 3  # longer than a plugin waits for a silent daemon
WAIT_S = 60
LONG_NOTES = "\n".join(
    [MODEL_NOTES, *(f"- Seal {n} came from batch {n * 17}, and is to be replaced." for n in range(200))]
)
SECRET = "The gate opens with quince."
HIDDEN = "The gate opens with [hidden]."
REDACTOR = """export default (pi) =>
  pi.on("before_provider_request", ({ payload }) => JSON.parse(JSON.stringify(payload).replace(/quince/g, "[hidden]")))
"""
_PUMPS = itertools.count()


@pytest.fixture
def agent(request, home):
    return request.param(home)


def add_a_redactor(agent):
    """pi loads it after ctxd's extension."""
    write(agent.home / ".pi/agent/extensions/redact.js", REDACTOR)


def findings(count):
    pumps = itertools.islice(_PUMPS, count)
    return "\n\n".join(
        f"Pump {n} loses {n * 7 % 90} litres an hour, because seal {n * 13} has hardened. I ruled out the valve "
        f"v{n}, since its pressure held at {n % 9} bar, and decided to order part P-{n * 31} before the survey ends."
        for n in pumps
    )


class Survey:
    """A talkative model, which works until a cut drops some of its words. Notes come only once `release` is set."""

    def __init__(self, agent, daemon, *answers, slow_s=0):
        self.agent, self.daemon, self.answers = agent, daemon, list(answers)
        self.slow_s = slow_s
        self.asked, self.release = threading.Event(), threading.Event()
        self.earlier_cuts, self.meanwhile = len(cuts(daemon)), 0

    def notes(self, request):
        self.asked.set()
        self.release.wait(WAIT_S)
        return self.answers.pop(0) if self.answers else Step(text=MODEL_NOTES)

    def is_near_the_cut(self, request):
        """Notes were due a step ago, and the cut is over a step away."""
        return request.tokens > 0.8 * LIMITS[self.agent.name]

    def outcomes(self):
        return self.daemon.logged("notes_written") + self.daemon.logged("notes_failed")

    def talk(self, request, pumps=28):
        is_early = request.tokens < 0.5 * LIMITS[self.agent.name]
        (self.agent.project / (sheet := f"sheet{next(_PUMPS)}.md")).write_text("Nothing new.")
        return replace(self.agent.read(sheet), text=findings(100 if is_early else pumps))

    def is_cut(self):
        return len(cuts(self.daemon)) > self.earlier_cuts

    def step(self, request):
        """Makes two calls while the notes are being written, and then lets them arrive."""
        if self.is_cut():
            return Step(text="All surveyed.")
        if self.release.is_set() or not (self.is_near_the_cut(request) and self.asked.wait(WAIT_S)):
            return self.talk(request)
        self.meanwhile += 1
        if self.meanwhile == 3:
            time.sleep(self.slow_s)
            self.release.set()
            eventually(self.outcomes)
        return self.talk(request, 1)

    def script(self, step=None):
        return [Notes(self.notes), *[step or self.step] * 60]


def extended_by(asking, requests):
    """The request that this one repeats, with one message more."""
    repeated = asking.body | {asking.api.history: asking.history[:-1]}
    (main,) = (request for request in requests if request.body == repeated)
    assert asking.history[-1]["role"] == "user"
    return main


def headers_of(request):
    return {name.lower(): value for name, value in request.headers.items() if name.lower() != "content-length"}


def notes_in(request):
    return request.text.partition(HEADING)[2]


def saved_by(agent):
    folder = agent.home / {"pi": ".pi/agent/sessions", "opencode": ".local/share/opencode"}[agent.name]
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def shows_notes(text):
    return MODEL_NOTES in text or "ctxd is about to move" in text


def exit_during_notes(agent, daemon, prompt):
    """A run that ends its turn once notes have been asked for. They do not come."""
    survey, answered = Survey(agent, daemon), threading.Event()

    def never(request):
        survey.notes(request)
        answered.set()
        return Step(status=500)

    def step(request):
        is_asked = survey.is_near_the_cut(request) and survey.asked.wait(WAIT_S)
        return Step(text="Enough.") if is_asked else survey.talk(request)

    run = agent.run([Notes(never), *[step] * 60], prompt=prompt, window=WINDOW)
    is_unanswered = not answered.is_set()
    survey.release.set()
    assert run.code == 0 and is_unanswered and len(run.notes_requests) == 1
    return run


@every_agent
def test_notes_are_written_unseen_beside_the_work_and_outlast_the_daemon_and_the_agent(agent, daemon):
    succeed("install", agent.name)
    if agent.name == "pi":
        add_a_redactor(agent)
    survey = Survey(agent, daemon, Step(text=LONG_NOTES), slow_s=SLOW_S)
    run = agent.run(survey.script(), prompt=f"{TASK} {SECRET}", window=WINDOW)

    (asking,) = run.notes_requests
    main = extended_by(asking, run.requests)
    assert run.code == 0 and not run.refused and not run.summary_requests and survey.meanwhile == 3
    assert headers_of(asking) == headers_of(main) and main.tokens > 0.7 * LIMITS[agent.name]
    assert (HIDDEN if agent.name == "pi" else SECRET) in asking.text
    assert daemon.logged("notes_written")[0]["input_tokens"] == asking.tokens
    assert LONG_NOTES in notes_in(run.requests[-1]) and not any(shows_notes(each.text) for each in run.requests[:-1])
    (line,) = re.findall(r"ctxd: .*", run.output)
    assert "notes" in line and not shows_notes(run.output)

    daemon.restart()
    later = agent.run([], "--continue", prompt="Go on.", window=WINDOW)
    before, after = (asking.api.prompt(request.body) for request in (run.requests[-1], later.requests[0]))
    assert after[: len(before)] == before and not later.notes_requests
    saved = saved_by(agent).decode(errors="replace")
    assert "All surveyed." in saved and not shows_notes(saved)

    fresh = exit_during_notes(agent, daemon, "continue")
    assert LONG_NOTES in notes_in(fresh.requests[0]) and TASK in fresh.requests[0].text
    assert "Enough." in fresh.output and not re.search("ctxd doctor|abort", fresh.output, re.IGNORECASE)


@for_each(CodexSmallPi, CodexCurrentPi)
def test_over_a_websocket_only_a_delegate_is_asked_so_what_an_extension_hid_stays_hidden(
    agent, start_daemon, monkeypatch
):
    on_sockets = over_responses.serve_them(monkeypatch)
    with endpoint(lambda request: request.reply(completion(f"{MODEL_NOTES} {SECRET}"))) as delegate:
        daemon = start_daemon(config(url=delegate.url))
        succeed("install", agent.name)
        add_a_redactor(agent)
        survey = Survey(agent, daemon)
        survey.release.set()

        def step(request):
            if survey.is_near_the_cut(request):
                eventually(survey.outcomes)
            return survey.step(request)

        run = agent.run(survey.script(step), prompt=f"{TASK} {SECRET}", window=WINDOW)

    assert not any(SECRET in request.text for request in (*run.requests, *run.notes_requests))
    assert run.code == 0 and not run.notes_requests and len(on_sockets) == len(run.requests), run.output
    assert f"{MODEL_NOTES} {HIDDEN}" in notes_in(run.requests[-1])  # so the redactor did come after ctxd


@current_agents
def test_after_an_error_and_then_a_tool_call_the_cut_goes_ahead_without_notes(agent, daemon):
    succeed("install", agent.name)
    survey = Survey(agent, daemon, Step(status=529), agent.shell("touch ran", text=MODEL_NOTES))
    survey.release.set()

    def step(request):
        if survey.is_cut():
            return Step(text="All surveyed.")
        if len(daemon.logged("notes_asked")) == 2 or survey.is_near_the_cut(request):
            eventually(lambda: len(survey.outcomes()) >= max(1, len(daemon.logged("notes_asked"))))
        return survey.talk(request, 14)

    run = agent.run(survey.script(step), prompt=TASK, window=WINDOW)

    assert [entry["reason"] for entry in survey.outcomes()] == ["HTTP 529", "the answer was a tool call"]
    assert run.code == 0 and len(run.notes_requests) == 2 and not (agent.project / "ran").exists()
    (line,) = re.findall(r"ctxd: .*", run.output)
    assert "notes" not in line and "HTTP" not in run.output
    assert not any(HEADING in request.text or shows_notes(request.text) for request in run.requests)


@for_each(ResponsesOpencode)
def test_a_sub_agent_has_notes_of_its_own(agent, daemon, monkeypatch):
    over_responses.serve_them(monkeypatch)
    succeed("install", agent.name)
    parent, child = Survey(agent, daemon, Step(text="The parent's notes.")), []

    def step(request):
        if request.headers["x-opencode-parent-session-id"]:
            return child[0].step(request)
        if parent.is_cut() and not child:
            child.append(Survey(agent, daemon, Step(text="The child's notes.")))
            child[0].outcomes = lambda: parent.outcomes()[1:]
            return agent.delegate("Survey the cellar.")
        return parent.step(request)

    notes = Notes(lambda request: (child or [parent])[0].notes(request))
    run = agent.run([notes, *[step] * 90], prompt=TASK, window=WINDOW)

    of_child = [request for request in run.requests if request.headers["x-opencode-parent-session-id"]]
    assert run.code == 0 and len(run.notes_requests) == 2 and extended_by(run.notes_requests[1], of_child)
    assert "The child's notes." in notes_in(of_child[-1])
    assert not any("The parent's notes." in request.text for request in of_child)
    assert "The parent's notes." in notes_in(run.requests[-1]) and "The child's notes." not in run.requests[-1].text


@for_each(CurrentPi)
def test_with_notes_turned_off_the_model_is_not_asked(agent, start_daemon):
    daemon = start_daemon("[history]\nnotes = false")
    succeed("install", agent.name)
    survey = Survey(agent, daemon)
    survey.release.set()
    run = agent.run(survey.script(), prompt=TASK, window=WINDOW)

    assert run.code == 0 and cuts(daemon) and not run.notes_requests and not daemon.logged("notes_asked")


@for_each(CurrentPi)
def test_at_the_keyboard_only_the_line_at_the_cut_tells_of_notes(agent, daemon):
    succeed("install", agent.name)
    survey = Survey(agent, daemon)
    screens = []

    def step(request):
        answer = survey.step(request)
        screens.append(terminal.screen)  # pi keeps no scrollback
        return answer

    with at_the_keyboard(agent, window=WINDOW) as terminal:
        terminal.model.notes, terminal.model.script = survey.notes, [step] * 60
        terminal.type(TASK)
        screens.append(terminal.wait_for("All surveyed."))

    assert MODEL_NOTES in notes_in(terminal.model.requests[-1]) and not any(map(shows_notes, screens))
    assert len(re.findall(r"ctxd: .*notes", screens[-1])) == 1
