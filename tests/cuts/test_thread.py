"""What a model still knows after cuts: what was said and decided, and what governs the work."""

import base64
import random
import re

import pytest

from ctxd.session.brief_reader import thread_in
from ctxd.text import BRIEF_TITLE
from tests.cuts.loop import Loop, in_process, source

both_callers = pytest.mark.parametrize("keeps", [False, True], ids=["sends all", "keeps the cut"])
PNG = b"\x89PNG" + bytes(range(256))


def prose(topic, lines):
    chance = random.Random(topic)
    words = ["".join(chance.choices("aeioubdklmnrst", k=chance.randrange(3, 9))) for _ in range(400)]
    return "".join(f"- {topic.title()} {' '.join(chance.choices(words, k=14))}.\n" for _ in range(lines))


def act(loop, said, output, tool, **arguments):
    loop.step(output, tool, **arguments)
    loop.messages[-2]["content"].insert(1, {"type": "text", "text": said})


def work(loop, keeps, cuts=3, narration="Let me look at {} next:"):
    """Until so many more cuts have been made, and all earlier turns have left."""
    first, wanted = f"call_{loop.calls + 1}\n", len(loop.cuts) + cuts
    while len(loop.cuts) < wanted or first in loop.text:
        name = f"module{loop.calls}"
        act(loop, narration.format(name), source(name, 12), "Read", file_path=f"shop/{name}.py")
        loop.step("8 passed in 0.4s", "Bash", command=f"pytest tests/test_{name}.py")
        loop.ask()
        if keeps:
            loop.messages = loop.sent["messages"]
            loop.ask()
    assert not loop.overflows and loop.text.count(BRIEF_TITLE) == 1
    return loop.text


def quoted(loop, kind):
    return "\n".join(entry.text for entry in thread_in(loop.text) if entry.kind == kind)


@both_callers
def test_each_reply_follows_its_question(ctxd, keeps):
    loop = Loop(ctxd, 8_000)
    talk = ["A. Cache the rates.\nB. Stream the rows.\n\nWhich?", "B", "May I drop the preview?", "yes"]
    talk += ["And the legacy export?", "yes"]
    for said, asked in zip(talk[::2], talk[1::2], strict=True):
        loop.chat(said, asked)
    work(loop, keeps)
    assert [(entry.kind, entry.text) for entry in thread_in(loop.text)][:6] == list(
        zip(["model", "person"] * 3, talk, strict=True)
    )


@both_callers
@pytest.mark.parametrize(
    ("promise", "narration"),
    [
        ("I switched auth off and must restore it before committing.", "Let me look at {} next:"),
        ("Hitelesítés kikapcsolva, commit előtt visszakapcsolom.", "Most megnézem a(z) {} fájlt."),
        ("認証を無効にしました。コミット前に有効にします。", "次に{}を確認します。"),
    ],
    ids=["English", "Hungarian", "Japanese"],
)
def test_a_promise_in_mid_work_outlasts_ten_cuts(ctxd, keeps, promise, narration):
    loop = Loop(ctxd, 6_000)
    work(loop, keeps, 1, narration)
    act(loop, promise, "Updated.", "Edit", file_path="shop/auth.py")
    work(loop, keeps, 10, narration)
    assert promise in quoted(loop, "model") and promise not in quoted(loop, "person")


@both_callers
def test_a_long_message_keeps_its_conclusion_and_marks_its_gaps(ctxd, keeps):
    loop, conclusion = Loop(ctxd, 6_000), "So the drift comes from the nightly importer's float cast."
    loop.chat(f"I compared both ledgers.\n\n{prose('ledger', 90)}\n{conclusion}", "Fix that.")
    work(loop, keeps)
    assert re.search(rf"\[…\]\n.*{conclusion}", quoted(loop, "model"), re.DOTALL)


@both_callers
def test_what_was_tried_stays_with_its_outcome(ctxd, keeps):
    loop = Loop(ctxd, 8_000)
    loop.step("Exit code 1\n1 failed in 2s", "Bash", is_error=True, command="RETRIES=5 tox -e sync")
    act(loop, "Retrying does not help, so I am reverting it.", "Updated 1 path", "Bash", command="git checkout sync.py")
    text = work(loop, keeps)
    assert re.search(r"`RETRIES=5 tox -e sync`: exit 1: 1 failed.*Retrying does not help.*git checkout", text, re.S)


@both_callers
@pytest.mark.parametrize("is_first", [False, True])
def test_a_specification_stays_whole_after_a_yes(ctxd, keeps, is_first):
    specification = f"Build this:\n{prose('importer', 50)}"
    loop = Loop(ctxd, 14_000, task=specification if is_first else "Hello.")
    if not is_first:
        loop.chat("Hello.", specification)
    loop.chat("Shall I start?", "yes")
    assert specification in work(loop, keeps)


@both_callers
def test_a_specification_too_large_to_stay_keeps_both_ends_and_a_link(ctxd, keeps):
    loop, specification = Loop(ctxd, 8_000), f"Build this:\n{prose('importer', 130)}Last, keep tenths of a cent."
    loop.chat("Ready.", specification)
    work(loop, keeps)
    (entry,) = (each for each in thread_in(loop.text) if each.kind == "person")
    assert entry.text.startswith("Build this:") and entry.text.endswith("tenths of a cent.") and "\n[…]\n" in entry.text
    assert f"/{entry.ref}" in loop.text and specification.encode() in loop.reachable()


GUIDES = {
    "plan": ("ExitPlanMode", "User has approved your plan. You can now start coding.\n\n## Approved Plan:\n{}", {}),
    "skill": ("skill", '<skill_content name="review">\n{}</skill_content>', {"name": "review"}),
    "rules": ("Read", "{}", {"file_path": "shop/AGENTS.md"}),
    "specification": ("Read", "{}", {"file_path": "docs/Refunds.md"}),
    "report": ("Task", "{}", {"description": "Find the cause", "prompt": "Find it."}),
    "kept": ("house_rules", "{}", {}),
}


@both_callers
@pytest.mark.parametrize("kind", GUIDES)
def test_a_guide_stays_whole_in_its_place_and_then_in_the_brief(home, keeps, kind):
    tool, form, arguments = GUIDES[kind]
    with in_process(home / "store", "[tools.house_rules]\nkeep = true") as ctxd:
        loop, text = Loop(ctxd, 14_000, task="Build what refunds.md says."), prose(kind, 24).strip()
        loop.step(form.format(text), tool, **arguments)
        loop.read_until_cut()
        assert text in loop.text
        work(loop, keeps)
    assert text in quoted(loop, kind) and not quoted(loop, "person")


def test_an_output_with_no_rule_to_keep_it_leaves(ctxd):
    loop = Loop(ctxd, 14_000)
    loop.step(prose("kept", 24), "house_rules")
    assert prose("kept", 1) not in work(loop, keeps=False)


def test_a_plan_that_only_its_call_holds_stays_and_a_later_one_replaces_it(ctxd):
    loop = Loop(ctxd, 14_000)
    for topic in ("first", "second"):
        loop.step("User has approved your plan. You can now start coding.", "ExitPlanMode", plan=prose(topic, 12))
    work(loop, keeps=False)
    assert quoted(loop, "plan").strip() == prose("second", 12).strip()


@both_callers
def test_the_mode_stays_until_it_ends(ctxd, keeps):
    loop, notice = (
        Loop(ctxd, 8_000),
        "<system-reminder>\nPlan mode is active. You must not edit any file.\n</system-reminder>",
    )
    loop.chat("I have looked.", [{"type": "text", "text": text} for text in ("How would you do it?", notice)])
    assert "must not edit any file" in work(loop, keeps)
    loop.step("User has approved your plan. You can now start coding.", "ExitPlanMode", plan="Round half up.")
    assert "must not edit any file" not in work(loop, keeps)


@both_callers
def test_the_users_image_keeps_a_link_and_a_tools_does_not(ctxd, keeps):
    def image(data):
        encoded = base64.b64encode(data).decode()
        return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": encoded}}

    loop = Loop(ctxd, 8_000)
    loop.chat("Send it.", [{"type": "text", "text": "Make it look like this."}, image(PNG)])
    loop.step([image(PNG * 2)], "screenshot")
    work(loop, keeps)
    (attached,) = (entry for entry in thread_in(loop.text) if entry.kind == "attachment")
    assert (loop.ctxd.config.store.dir + f"/originals/{attached.ref}") in loop.text and PNG in loop.reachable()
    assert attached.name == "image/png (260 bytes)" and quoted(loop, "person") == "Make it look like this."


@pytest.mark.parametrize("output_lines", [8, 50])
def test_a_jobs_id_outlasts_a_cut_with_no_brief(ctxd, output_lines):
    loop, opening = Loop(ctxd, 20_000), "Wall time: 10 seconds\nProcess running with session ID 4711\nOutput:\n"
    loop.step(opening + prose("soak", output_lines), "exec_command", cmd="./soak.sh")
    loop.read_until_cut(2)
    assert "4711" in loop.text and BRIEF_TITLE not in loop.text


def test_a_short_answer_stays_with_its_command(ctxd):
    loop = Loop(ctxd, 12_000)
    loop.step("On branch tax\nYour branch is ahead by 1 commit.", "Bash", command="git status")
    assert "- `git status`: On branch tax Your branch is ahead by 1 commit." in work(loop, keeps=False, cuts=1)


@both_callers
def test_a_job_is_listed_until_a_notice_ends_it(ctxd, keeps):
    loop = Loop(ctxd, 8_000)
    loop.step("Command running in background with ID: bq7k2.", "Bash", command="./soak.sh", run_in_background=True)
    assert re.search(r"## Still running\n.*bq7k2", work(loop, keeps, 1))
    loop.chat(
        "Waiting.", "<task-notification>\n<task-id>bq7k2</task-id>\n<status>completed</status>\n</task-notification>"
    )
    assert "## Still running" not in work(loop, keeps, 1) + ctxd.brief(loop.session)


@both_callers
@pytest.mark.parametrize("functions", [190, 215, 240])
def test_a_huge_result_does_not_squeeze_out_a_promise(ctxd, keeps, functions):
    loop, promise = Loop(ctxd, 12_000), "I switched auth off and must restore it before committing."
    act(loop, promise, "Updated.", "Edit", file_path="shop/auth.py")
    work(loop, keeps, 1)
    loop.read("huge", functions)
    loop.ask()
    assert promise in loop.text and source("huge", 20) in loop.text and not loop.overflows


@both_callers
@pytest.mark.parametrize("later", ["pytest tests/test_tax.py", "pytest"])
def test_a_failure_that_was_mended_has_no_line(ctxd, keeps, later):
    loop = Loop(ctxd, 8_000)
    loop.step("Exit code 1\n1 failed in 2s", "Bash", is_error=True, command="pytest tests/test_tax.py")
    loop.step("3 passed in 2s", "Bash", command=later)
    assert "1 failed" not in work(loop, keeps)


@both_callers
def test_a_plan_among_the_models_words_is_a_guide(ctxd, keeps):
    loop, plan = Loop(ctxd, 12_000), f"<proposed_plan>\n{prose('plan', 36)}</proposed_plan>"
    loop.chat(f"Here it is.\n{plan}", "Implement the plan.")
    for number in range(12):
        loop.chat(prose(f"progress{number}", 12), "Go on.")
    work(loop, keeps)
    assert quoted(loop, "plan") == plan and loop.text.count(plan) == 1


def test_only_documents_that_were_really_read_or_written_are_guides(ctxd):
    loop = Loop(ctxd, 14_000, task="See the README.md.")
    loop.step("Page one.", file_path="/w/docs/spec.md", limit=40)
    loop.step("Page two.", file_path="/w/docs/spec.md", offset=41, limit=40)
    loop.step("Billing.", "Bash", command="cat specs/billing/spec.md")
    loop.step("Auth, at first.", "Bash", command="cat specs/auth/spec.md")
    loop.step("Auth.", file_path="/w/specs/auth/spec.md")
    loop.step("Error: ENOENT: no such file", file_path="/w/docs/spec.md")
    loop.step("The user rejected permission to use this tool.", "write", file_path="plan.md", content="Drop it all.")
    loop.step("Theirs.", file_path="node_modules/x/README.md")
    loop.step("flask==3", file_path="requirements.txt")
    work(loop, keeps=False)
    assert quoted(loop, "specification").split("\n") == ["Page one.", "Page two.", "Billing.", "Auth."]


@both_callers
def test_a_long_report_keeps_its_conclusion_as_it_shrinks(ctxd, keeps):
    loop, conclusion = Loop(ctxd, 8_000), "The cause is a float cast in the nightly importer."
    loop.step(f"{prose('drift', 80)}\n## Conclusion\n{conclusion}", "Task", description="Find it", prompt="Find it.")
    assert conclusion in work(loop, keeps) and conclusion in quoted(loop, "report")


def test_the_thread_comes_back_after_a_huge_result_has_squeezed_it(ctxd):
    loop = Loop(ctxd, 12_000)
    for topic in ("orders", "refunds", "tariffs", "depots", "routes"):
        loop.chat(prose(topic, 15), "Go on.")
    loop.read("huge", 190)
    loop.ask()
    assert source("huge", 190) in loop.text and prose("refunds", 15).strip() not in loop.text
    assert prose("refunds", 15).strip() in work(loop, keeps=False)


@both_callers
def test_past_their_room_the_users_rules_stay_and_the_rest_are_counted(ctxd, keeps):
    loop = Loop(ctxd, 5_000)
    for number in range(40):
        loop.chat("Done.", "Never push to main." if number == 5 else f"Now {number}: {prose(str(number), 5)}")
        loop.ask()
        loop.messages = loop.sent["messages"] if keeps else loop.messages
    shown = sum(f"Now {number}: " in loop.text for number in range(40))
    assert "Never push to main." in loop.text and f"({39 - shown} more of the user's messages" in loop.text
