import pytest

from ctxd.session.journal import Journal
from ctxd.session.steps import Step
from ctxd.session.substance import is_real, opening_request
from ctxd.session.user_messages import UserMessage

ESSAY = "It depends on how many writers there are. " * 20


def journal(messages, steps=(), words="Here it is.", **more):
    made = Journal(steps=tuple(map(Step, steps)), last_words=words, **more)
    made.keep([UserMessage(text) for text in messages])
    return made


@pytest.mark.parametrize(
    "session",
    [
        journal(["Where were we?"]),
        journal(["hi", "remind me what I was working on yesterday"], ["git log -5", "Read TODO.md"] * 4, ESSAY),
        journal(["What's in this repo?"], ["ls -la", "Read README.md"], ESSAY),
        journal(["Gdzie skończyliśmy?"], words="Nie pamiętam."),
        journal(["Wo waren wir?"], ["git status", "git diff"], ESSAY),
        journal(["What did we rule out about the flaky checkout test?"]),
        journal(["Is the refund branch merged into main by now?"], ["cd /src && git --no-pager log", "ctxd search x"]),
        journal(["continue"], ["Read README.md"]),
        journal(["/model opus", "Where were we?"]),
    ],
)
def test_a_glance_is_no_work(session):
    assert not is_real(session)


@pytest.mark.parametrize(
    "session",
    [
        journal(["Add a cart."], words=""),
        journal(["Add a cart."], ["ls"], words=""),
        journal(["Where were we?"], files=("cart.py",)),
        journal(["Where were we?", "Explain the tax rounding."]),
        journal(["Why is CI red?"], ["gh run view"]),
        journal(["Why did we get a double charge?"], ["Read pay.py", "Read retry.py", "grep -r charge"]),
        journal(["Postgres or SQLite?"], words=ESSAY),
        journal(["Why is the checkout total one cent off?"], words="It rounds twice."),
        journal(["/review"], ["git diff", "Read pay.py", "Read retry.py"]),
        journal(["Review my diff"], ["git status", "git diff"]),
        journal(["Continue with the migration of orders to Postgres"], ["Read orders.py"]),
    ],
)
def test_a_change_a_diagnosis_a_talk_and_a_request_that_awaits_its_answer_are(session):
    assert is_real(session)


def test_a_greeting_is_not_the_task():
    assert opening_request(journal(["/model", "Hello!", "Add a cart.", "Add a test."])).text == "Add a cart."
