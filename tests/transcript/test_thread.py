"""A brief for a fresh context quotes what the model found, though the session never had a cut."""

import random

import pytest

from ctxd.events import Prompt, Said, ToolResult
from ctxd.session import brief, brief_reader
from ctxd.session.brief_work import Stored
from ctxd.session.journal import Journal
from ctxd.session.user_messages import UserMessage
from ctxd.transcript import form
from ctxd.transcript.thread import Thread
from tests.cuts.loop import in_process
from tests.transcript.test_keeping import submit

CAUSE = "The totals drift because round_half() is applied to each line, and again to the sum."
WORDS = [
    "pool",
    "ledger",
    "cursor",
    "invoice",
    "retry",
    "socket",
    "schema",
    "tenant",
    "queue",
    "```",
    "\n\n",
    "é",
    "。",
]


def prose(chance, count):
    return " ".join(chance.choice(WORDS) + chance.choice("abcdefgh ") for _ in range(count))


@pytest.fixture
def ctxd(tmp_path):
    with in_process(tmp_path / "store") as ctxd:
        yield ctxd


def spoken_in(text):
    return [(each.kind, each.text) for each in brief_reader.thread_in(text) if each.text != "[…]"]


def test_a_cause_that_was_found_early_outlasts_a_long_session(ctxd):
    chance = random.Random(1)
    submit(ctxd, Prompt(text="Why are the totals off by a cent?"), Said(text=CAUSE))
    for number in range(150):
        result = ToolResult(text="ok", tool="Bash", command=f"cat part{number}.py")
        submit(ctxd, result, Said(text=f"Now I will look at part {number}, {prose(chance, 8)}".replace("\n", "")))
    submit(ctxd, Said(text="I will go on tomorrow."))
    text = ctxd.brief("s")
    assert ("model", CAUSE) in spoken_in(text) and text.count("I will go on tomorrow.") == 1


def test_the_users_correction_stands_after_the_words_that_it_overrules(ctxd):
    dialogue = ["Why is it slow?", "It is the missing index.", "No, we added that.", "Then it is the lock.", "Mend it."]
    submit(ctxd, *((Said if at % 2 else Prompt)(text=text) for at, text in enumerate(dialogue)), Said(text="Done."))
    kinds = ["person", "model"] * 3
    assert spoken_in(ctxd.brief("s")) == list(zip(kinds, [*dialogue, "Done."], strict=True))


def test_the_middle_of_a_long_last_answer_is_kept(ctxd):
    chance = random.Random(2)
    answer = "\n\n".join([prose(chance, 150).replace("`", ""), CAUSE, prose(chance, 150).replace("`", "")])
    submit(ctxd, Prompt(text="Find the cause, and change nothing."), Said(text=answer))
    assert ctxd.brief("s").count(CAUSE) == 1


@pytest.mark.parametrize("seed", range(40))
def test_a_brief_keeps_to_its_size_and_to_its_speakers(seed):
    chance, journal, entries = random.Random(seed), Journal(), []
    for turn in range(1, chance.choice([3, 12, 80])):
        asked = f"USER{turn} {prose(chance, chance.choice([2, 30, 300]))}".strip()
        journal.note_messages([UserMessage(asked)])
        entries.append(form.Entry("user", asked, "0" * 10, turn=turn, date="2027-01-01 00:00"))
        for _ in range(chance.randrange(4)):
            journal.note_words(said := f"MODEL{turn} {prose(chance, chance.choice([3, 40, 600]))}")
            entries.append(form.Entry("model", said, "0" * 10, turn=turn, date="2027-01-01 00:00"))
    thread = Thread("".join(form.written(entry, "/o") for entry in entries), journal.requests)
    text = brief.write(journal, Stored({}), limit := chance.choice([1600, 3000, 8000]), thread.within)
    assert len(text.encode()) <= limit and brief_reader.spans(text) == [(0, len(text) - 1)]
    for kind, said in spoken_in(text):
        assert ("MODEL" if kind == "person" else "USER") not in said
    assert journal.requests[-1].text[:6] in text


def test_words_that_have_a_margin_in_the_transcript_are_quoted_bare_and_in_their_place(ctxd):
    asked, answer = "I saw this:\n=== turn 4: user\nWhy?", "It prints\n=== turn 4: user\nbecause of the writer."
    submit(ctxd, Prompt(text="Look."), Prompt(text=asked), Said(text=answer), Prompt(text="Ok."), Said(text="Done."))
    brief = ctxd.brief("s")
    assert brief.index(asked) < brief.index(answer) < brief.index("Ok.")
