"""After a cut the real Claude Code has what its own compaction restores, and can edit the files that it still sees."""

import re
from itertools import pairwise

import pytest

from tests.agents.installs import succeed
from tests.agents.model import MODEL_SUMMARY, Step
from tests.agents.profiles import Claude, write
from tests.agents.test_making_room import BRIEF, TASK, assert_finished, cuts, reads

pytestmark = pytest.mark.agent

NOT_READ = "has not been read yet"
ROOT_RULE, NESTED_RULE = "Commit in the imperative.", "Money is always in cents."
SKILLS = {"deploy": "Deploy to the canary first.", "audit": "Audit the licences."}
COMMAND, PLAN, AMENDMENT, TODO = "Lint before all else.", "Move the tables.", "Drop the old view.", "Rename the ledger"
RESTORED = (ROOT_RULE, *SKILLS.values(), COMMAND, PLAN, AMENDMENT, "Plan mode is active", "shop/cart.py")


@pytest.fixture
def claude(home):
    return Claude(home)


def edit(path, old="one", new="two"):
    return Step("Edit", {"file_path": str(path), "old_string": old, "new_string": new})


def overwrite(path, content="one\n"):
    return Step("Write", {"file_path": str(path), "content": content})


def edits_after_a_cut(claude, folder, first):
    """The steps, and for each of the last ones whether Claude Code should refuse it."""
    read, replaced, written, edited, changed, gone = (claude.project / folder / name for name in "abcdef")
    for path in (read, replaced, edited, changed):
        write(path, "one\nand more\n")
    write(gone, "one\n" + "".join(f"{line} of {folder} is soon forgotten\n" for line in range(1500)))
    old = [claude.read(gone), *reads(claude, 5, 17_000, first)]
    seen = [*map(claude.read, (read, replaced, edited, changed)), overwrite(written), edit(edited, "more", "less")]
    cut = [lambda _: write(changed, "one\nby someone else\n") or Step(overflow=True)]
    allowed = [edit(read), overwrite(replaced), edit(written), edit(edited)]
    return [*old, *seen, *cut, *allowed, overwrite(changed), overwrite(gone), claude.read(read)]


def assert_only_seen_files_were_edited(request):
    *edits, again = request.results[-7:]
    assert [(each.failed, NOT_READ in each.text) for each in edits] == [(False, False)] * 4 + [(True, True)] * 2
    assert "two" in again.text and "and more" in again.text


def test_a_file_can_be_edited_after_a_cut_if_the_model_still_sees_it_as_it_is(claude, daemon):
    succeed("install", "claude")
    own, delegated = edits_after_a_cut(claude, "own", 0), edits_after_a_cut(claude, "delegated", 5)
    run = claude.run([*own, claude.delegate(TASK), *delegated, Step()], "--allowedTools", "Edit,Write", prompt=TASK)

    assert run.code == 0 and ["agent" in cut for cut in cuts(daemon)] == [False, True]
    assert_only_seen_files_were_edited(run.requests[len(own)])
    assert_only_seen_files_were_edited(run.requests[-2])
    assert "toolu_plugin" not in run.requests[-1].text + run.requests[-2].text


def test_that_holds_after_a_restart_and_for_a_mentioned_file_but_a_copied_stub_draws_a_warning(claude, start_daemon):
    daemon = start_daemon("[history]\nmax_tokens = 100000")
    succeed("install", "claude")
    read, mentioned, old = (claude.project / name for name in ("read.txt", "mentioned.txt", "old.txt"))
    write(read, "one\n")
    write(mentioned, "one\nand more\n")

    def copy(request):
        mark = re.search(r"\[ctxd: content [^\n]*\]", request.text)[0]
        return overwrite(claude.project / "copy.txt", mark)

    before = [overwrite(old, "a long line of notes\n" * 3000), *reads(claude, 2, 15_000), claude.read(read)]
    after = [*reads(claude, 2, 15_000, 2), edit(read), edit(mentioned), overwrite(old), copy]
    claude.run(before, "--allowedTools", "Write", prompt="See @mentioned.txt", window=200_000)
    assert not cuts(daemon)
    run = claude.run(after, "--continue", "--allowedTools", "Edit,Write", window=200_000)

    assert_finished(run, after)
    assert [NOT_READ in each.text for each in run.requests[-1].results[-4:]] == [False, False, True, False]
    assert (read.read_text(), mentioned.read_text()) == ("two\n", "two\nand more\n")
    assert ["where real text belongs" in request.text for request in run.requests[-2:]] == [False, True]


def planning(claude, rest):
    """A run in plan mode that takes up one thing of each kind, and then the rest. Also the id of its running job."""
    project, jobs = claude.project, []
    write(project / "CLAUDE.md", ROOT_RULE)
    write(project / "shop/CLAUDE.md", NESTED_RULE)
    write(project / "shop/prices.py", "".join(f"price_{n} = {n} * 100  # as agreed\n" for n in range(500)))
    write(project / "shop/cart.py", "items = []\n")
    write(project / ".claude/commands/lint.md", f"---\ndescription: Tidies\n---\n{COMMAND}")
    for name, text in SKILLS.items():
        write(project / f".claude/skills/{name}/SKILL.md", f"---\ndescription: Helps\n---\n{text}")

    def plan(request):
        return re.search(r"/\S+/plans/\S+\.md", request.text)[0]

    script = [
        Step("Skill", {"skill": "deploy"}),
        Step("Skill", {"skill": "lint"}),
        claude.read(project / "shop/prices.py"),
        Step("TaskCreate", {"subject": TODO, "description": "Everywhere"}),
        Step("Bash", {"command": "tail -f /dev/null", "run_in_background": True}),
        lambda request: jobs.extend(re.findall(r"with ID: (\w+)", request.text)) or claude.shell("true"),
        lambda request: overwrite(plan(request), f"{PLAN}\nRest.\n" + "And check it.\n" * 100),
        lambda request: edit(plan(request), "Rest.", AMENDMENT),
        claude.read(project / "shop/cart.py"),
        *rest,
        lambda _: Step("TaskStop", {"task_id": jobs[0]}),
    ]
    claude.run([], prompt=TASK)
    options = ["--continue", "--permission-mode", "plan", "--allowedTools", "Skill,Bash"]
    run = claude.run(script, *options, prompt="/audit the shop", window=140_000)
    assert run.code == 0 and len(run.requests) == len(script) + 1, run.output
    return run, jobs[0]


def missing(texts, request):
    return [text for text in texts if text not in request.text]


def test_its_own_compaction_restores_these(claude):
    run, job = planning(claude, [*reads(claude, 3, 12_000), Step(overflow=True)])
    after = run.requests[-2]
    assert MODEL_SUMMARY in after.text and "Launching skill" not in after.text
    assert not missing([*RESTORED, job], after)


@pytest.mark.parametrize(("max_tokens", "count", "tokens"), [(120_000, 16, 14_000), (55_000, 12, 7000)])
def test_so_does_each_cut_with_stubs_or_with_a_handoff(claude, start_daemon, max_tokens, count, tokens):
    start_daemon(f"[history]\nmax_tokens = {max_tokens}")
    succeed("install", "claude")
    run, job = planning(claude, [*reads(claude, count, tokens), claude.read(claude.project / "shop/cart.py")])
    after_cuts = [after for before, after in pairwise(run.requests[:-1]) if after.tokens < before.tokens]

    assert len(after_cuts) >= 3 and not run.refused and not run.summary_requests
    has_room = max_tokens > 100_000
    assert all((BRIEF not in each.text) == has_room for each in after_cuts)
    assert all(("Launching skill" in each.text) == has_room for each in after_cuts[-2:])
    assert all(request.text.count("Plan mode is active") == 1 for request in after_cuts)
    for request in [*after_cuts, run.requests[-2]]:
        assert not missing([*RESTORED, TODO, job], request)
        once = (ROOT_RULE, NESTED_RULE, COMMAND, *SKILLS.values())
        assert [request.text.count(text) for text in once] == [1] * len(once)
