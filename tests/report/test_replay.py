import json
import shutil

import pytest

from ctxd.cli.dispatch import dispatch
from tests.agents.installs import forget_agent_homes
from tests.agents.model import Step
from tests.agents.profiles import Claude, Codex, Gemini, Opencode, Pi, write
from tests.harness import FIXTURES, ROOT, ctxd
from tests.report.sessions import call, printed, source, stories, transcript, write_check
from tests.samples import log_of

READS = [call(None, source(f"part{n}"), "Read", file_path=f"part{n}.py") for n in range(30)]


@pytest.fixture(autouse=True)
def scratch_agents_only(monkeypatch):
    forget_agent_homes(monkeypatch)


@pytest.fixture
def file(home):
    (home / "s.jsonl").write_bytes(transcript(call("make", log_of()), READS[0], "The fault is in module_123.c."))
    return home / "s.jsonl"


def test_it_shows_the_change_and_the_harm_and_leaves_nothing_behind(home, file, monkeypatch):
    settings = f'[delegate]\ncommand = ["touch", "{home}/asked"]\n[store]\nremote = "file://{home}/remote"\n'
    write(home / ".config/ctxd/config.toml", settings)
    monkeypatch.setenv("TMPDIR", str(home))
    (story,) = json.loads(ctxd("replay", file, "--json").stdout)["sessions"]

    assert (story["calls"], story["changed"], story["cuts"], story["window"]) == (2, 1, 0, 200_000)
    assert story["bytes_before"] == len(log_of()) + len(source("part0")) > 3 * story["bytes_after"]
    assert [(each["kind"], each["form"]) for each in story["outputs"]] == [("logs", "excerpt"), ("reads", "whole")]
    assert story["misses"] == [{"turn": 3, "fact": "module_123.c", "output": 0, "hidden_by": "excerpt"}]
    assert sorted(path.name for path in home.iterdir()) == [".config", "s.jsonl"]


def test_the_rule_that_it_prints_can_be_tried_before_it_is_saved(home, file):
    text = printed("replay", file)
    assert "lower bound" in text
    write(home / "trial.toml", text[text.index("  # make") :])
    (story,) = stories("replay", file, "--config", home / "trial.toml")
    assert story["misses"] == [] and story["outputs"][0]["form"] != "excerpt"


@pytest.mark.parametrize(
    "tokens", [lambda size: 3000 + size // 4, lambda size: 25_000 + size // 4, lambda size: 0, lambda size: 12]
)
def test_cuts_keep_every_turn_in_a_given_window_whatever_usage_was_recorded(home, tokens):
    (home / "long.jsonl").write_bytes(transcript(*READS, "It was offset_of_part0.", tokens=tokens))
    (story,) = stories("replay", home / "long.jsonl", "--window", 16_000)

    assert max(story["tokens_after"]) <= 16_000 < max(story["tokens_before"])
    assert 1 <= story["cuts"] <= 6 and all(cut["after"] < cut["before"] for cut in story["cut_list"])
    assert [miss["hidden_by"] for miss in story["misses"]] == ["cut"]


def test_a_folder_gives_a_line_for_each_session_and_a_total(home):
    shutil.copytree(FIXTURES / "transcripts", home / "saved")
    write(home / "saved/settings.json", {"theme": "dark"})
    done = ctxd("replay", home / "saved")
    assert done.returncode == 0 and b"skipped 1 file" in done.stderr
    assert done.stdout.startswith(b"SESSION") and b"In all: 9 sessions" in done.stdout


def test_an_agents_name_stands_for_its_folder(home, monkeypatch):
    shutil.copytree(FIXTURES / "transcripts/codex", home / "moved/sessions/2026/01/01")
    assert b"codex has saved no sessions in" in ctxd("replay", "codex").stderr
    monkeypatch.setenv("CODEX_HOME", str(home / "moved"))
    assert [story["calls"] for story in stories("replay", "codex")] == [5]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["missing.jsonl"], "no file or folder"),
        ([ROOT / "README.md"], "Claude Code, opencode"),
        (["--window", "0"], "--window must be"),
        (["--config", "missing.toml"], "no such file"),
        (["--html", "s.jsonl"], "looks like a transcript"),
        (["--html", "missing/page.html"], "folder that exists"),
    ],
)
def test_bad_input_names_its_cause(home, file, flags, cause, monkeypatch, capfd):
    monkeypatch.chdir(home)
    assert dispatch(["replay", *map(str, [file, *flags])]) == 1
    out, error = capfd.readouterr()
    assert out == "" and cause in error


def test_text_from_a_session_stays_text_in_a_terminal(home):
    (home / "s.jsonl").write_bytes(transcript(call("make \x1b[2J\x9b \ud83d", log_of()), session="s\x1b]0;x\x07"))
    for flags in ([], ["--json"]):
        assert not {"\x1b", "\x9b", "\x07"} & set(printed("replay", home / "s.jsonl", *flags))


def test_a_folder_of_ones_own_goes_before_the_sample(home, monkeypatch):
    (home / "sample").mkdir()
    (home / "sample/s.jsonl").write_bytes(transcript(call("make", log_of()), session="mine"))
    monkeypatch.chdir(home)
    assert [story["session"] for story in json.loads(printed("replay", "sample", "--json"))["sessions"]] == ["mine"]


def test_the_sample_shows_a_whole_session():
    report = json.loads(printed("replay", "sample", "--json"))
    (story,) = report["sessions"]
    assert {output["form"] for output in story["outputs"]} == {"whole", "folded", "excerpt"}
    assert report["total"]["cuts"] >= 1 and max(story["tokens_after"]) < story["window"] < max(story["tokens_before"])


@pytest.mark.agent
@pytest.mark.parametrize("kind", [Claude, Codex, Pi, Opencode, Gemini], ids=lambda kind: kind.name)
def test_what_a_real_agent_has_just_saved(home, kind):
    agent = kind(home)
    write_check(agent)
    run = agent.run([agent.shell("./check all"), Step(text="Done.")])
    assert run.code == 0, run.output

    (story,) = stories("replay", agent.name)
    assert [(output["command"], output["form"]) for output in story["outputs"]] == [("./check all", "excerpt")]
