"""The two forms in which agents report a person's answers: `"Question"="Answer"` pairs, and a line of JSON."""

import re
from collections.abc import Iterator
from itertools import islice, pairwise

from ctxd.events import ToolResult
from ctxd.formats.fields import Json, mapping, objects, string
from ctxd.framing import jsontext

MAX_QUESTIONS = 32  # in one call

_EQUALS = re.compile(r'"=(?=["(])')
_Span = tuple[int, int]  # of a question, without its quotes


def questions_of(result: ToolResult) -> list[Json]:
    return [question for _, question in objects(mapping(result.input).get("questions"))[:MAX_QUESTIONS]]


def json_answers(text: str) -> Json:
    """The `answers` on the first line. A hook may have added text below it."""
    try:
        reply = jsontext.decode(text.partition("\n")[0].encode(errors="replace"))
    except jsontext.Unreadable:
        return {}
    return dict(islice(mapping(mapping(reply).get("answers")).items(), MAX_QUESTIONS))


def quoted_pairs(text: str, result: ToolResult) -> Iterator[tuple[str, str]]:
    """Each question in `"Q"="A", "Q"="A"`, with all that follows its equals sign.

    Neither side's quotes are escaped, so only the call's own questions tell for sure where an answer ends.
    """
    asked = [string(question.get("question")) for question in questions_of(result)]
    spans = (_known_questions(text, asked) if all(asked) else []) or _guessed_questions(text)
    after_the_last = len(text) + len(', "')
    for (start, end), (following, _) in pairwise([*spans, (after_the_last, 0)]):
        yield text[start:end], text[end + len('"=') : following - len(', "')]


def unquoted(answer: str) -> str:
    """Empty where the agent wrote a remark of its own, such as `(no option selected)`."""
    return answer[1:].rpartition('"')[0] if answer.startswith('"') else ""


def _known_questions(text: str, asked: list[str]) -> list[_Span]:
    """A question may have gone unanswered, and the call may hold only its beginning."""
    listed, at = f", {text}", 0
    spans = []
    for question in asked:
        start = listed.find(f', "{question}', at)
        if start >= 0 and (equals := _EQUALS.search(text, start + 1 + len(question))):
            spans.append((start + 1, equals.start()))
            at = equals.end()
    return spans if spans and spans[0][0] == 1 else []


def _guessed_questions(text: str) -> list[_Span]:
    """Each starts as early as it can, so that none of the model's words count as part of an answer."""
    spans: list[_Span] = []
    for equals in islice(_EQUALS.finditer(text), MAX_QUESTIONS if text.startswith('"') else 0):
        if not spans:
            spans.append((1, equals.start()))
        elif (comma := text.find(', "', spans[-1][1], equals.start())) >= 0:
            spans.append((comma + len(', "'), equals.start()))
    return spans
