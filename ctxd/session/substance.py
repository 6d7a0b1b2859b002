"""Tells a session with work to carry on from a glance: one that only asked how things stood, or looked around."""

import re

from ctxd.session.journal import Journal
from ctxd.session.user_messages import UserMessage
from ctxd.session.wishes import wish_in
from ctxd.stop_words import STOP_WORDS

_TERSE_BYTES, _SHORT_BYTES = 32, 100  # of a question
_MAX_WISH_WORDS = 5  # a longer wish to carry on brings a subject of its own
_FEW_LOOKS = 3
_LONG_ANSWER_CHARS = 400

# Words that name nothing to work on: those of grammar, and those for the conversation and the project as a whole.
_NO_SUBJECT = STOP_WORDS | frozenset(
    """already anywhere around back don done everything give go going know need no not off out really see show take
    tell thing things whats yes
    afternoon ago day earlier evening friday last lately latest monday morning next night previous previously recent
    recently time today week yesterday
    ah good hello hey hi hm hmm oh ok okay quick quickly right sorry sure thank thanks well
    carry continue keep proceed resume
    briefly catch chat context conversation current currently end ended forgot happened happening idea leave left
    middle pick progress recall recap refresh remaining remember remind session sessions speed stand state status stop
    stopped summarise summarize summary task tasks work worked working
    codebase directory files folder layout list look overview project repo repository structure""".split()  # noqa: SIM905
)
_WORD = re.compile(r"[^\W_]+")
_COMMAND = re.compile(r"\s*/[\w:-]+(?: \S+)?\s*")  # as "/model opus". What came of it shows whether it was a task
_QUESTION = re.compile(r"[?\uff1f]|^\W*(?:what|where|when|which|who|how|did|remind)\b", re.IGNORECASE)
_OF_OUR_PAST = re.compile(r"\b(?:did|were|had|have|was) (?:we|you|i)\b|\b(?:we|you) (?:were|had|did)\b", re.IGNORECASE)
_GETS_BEARINGS = re.compile(
    r"(?:cd [^;&]+(?:;|&&) *)?(?:(?:ls|pwd|tree)\b|git (?:-\S+ )*(?:status|log|branch|reflog|stash list)\b)"
    r"|.*\bctxd[ _](?:get|search|sessions|status|handoff)\b",
    re.IGNORECASE,
)


def opening_request(journal: Journal) -> UserMessage | None:
    """What the session is about: its first message, unless that is a greeting or the like."""
    return next(filter(has_subject, journal.requests), journal.first)


def subject_words(text: str) -> list[str]:
    """The words of a query that name something, or else all of them."""
    words = [word.strip("?!,.\"'") or word for word in text.split()]
    return [word for word in words if not _NO_SUBJECT.issuperset(_WORD.findall(word.lower()))] or words


def has_begun(journal: Journal) -> bool:
    """Whether it holds anything that another session's brief would displace."""
    return bool(journal.files or journal.done or _looks(journal)) or any(map(has_subject, journal.requests))


def is_real(journal: Journal) -> bool:
    """A change counts. So do talk and reading about some subject, unless one question was met with a look back."""
    if journal.files or journal.done or journal.todos:
        return True
    if _looks(journal) >= _FEW_LOOKS and any(_COMMAND.fullmatch(each.text) for each in journal.requests):
        return True
    asked = [each.text for each in journal.requests if has_subject(each)]
    return len(asked) > 1 or (bool(asked) and not _is_a_glance(asked[0].strip(), journal))


def only_asks_to_carry_on(journal: Journal) -> bool:
    return all(wish_in(each.text, {}) for each in journal.requests)


def _is_a_glance(request: str, journal: Journal) -> bool:
    size, looks = len(request.encode(errors="replace")), _looks(journal)
    if size > _SHORT_BYTES or not _QUESTION.search(request) or looks >= _FEW_LOOKS:
        return False
    if _OF_OUR_PAST.search(request):
        return True
    if len(journal.steps) > looks:
        return not looks or size <= _TERSE_BYTES
    return not looks and size <= _TERSE_BYTES and len(journal.last_words) < _LONG_ANSWER_CHARS


def _looks(journal: Journal) -> int:
    return sum(not _GETS_BEARINGS.match(step.label) for step in journal.steps)


def has_subject(message: UserMessage) -> bool:
    words = _WORD.findall(message.text.lower())
    is_bare_wish = len(message.text.split()) <= _MAX_WISH_WORDS and wish_in(message.text, {})
    return not (is_bare_wish or _COMMAND.fullmatch(message.text) or _NO_SUBJECT.issuperset(words))
