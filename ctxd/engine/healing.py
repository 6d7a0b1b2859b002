"""Ties a provider's refusal to the change that ctxd has just made, so that the next request can do without it."""

import re
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ctxd.budget.overflow import MAX_READ_CHARS
from ctxd.cuts import remedies
from ctxd.cuts.cut import Answers, Cut, Remedy
from ctxd.cuts.indexed import IndexedHistory
from ctxd.cuts.remedies import Complaint
from ctxd.events import Failure, Signal, Usage
from ctxd.logs import log
from ctxd.recent import Recent
from ctxd.session import signals
from ctxd.session.session import Session

ChangeAge = Literal["new", "old"] | None  # "old": the model has answered that cut before

MAX_AWAITED = 4096  # agents whose latest request awaits its answer

_REFUSALS = (400, 404, 409, 422)
_STUCK_AFTER = 3  # refusals in a row, after which a cut that the model has answered is in doubt too
_INVALID = re.compile(r"\b(?:400|422)\b|invalid.?(?:request|argument|prompt)|bad.?request|validation.?(?:error|exc)")
_TEMPLATE = re.compile(r"template|jinja|roles must")  # llama.cpp and Ollama answer 500 where a chat template objects
_ACCOUNT = re.compile(
    r"api.?key|credit balance|insufficient.(?:balance|credit|quota)|billing.(?:hard|details)|(?:rate|usage).?limit"
)
_THINKING = re.compile(r"thinking|reasoning.(?:content|text|details)")
_VOID = re.compile(r"invalid\W+signature|signature\W+(?:is )?invalid|bound to")
_MISSING = re.compile(r"passed back|missing|preserved|required|expected")


class Attempt(Struct, frozen=True):
    """What ctxd did to an agent's latest request, and what came of it."""

    cut_key: str
    answered_length: int
    change: ChangeAge
    shortens: bool  # a result that the model had yet to see
    remedy: Remedy | None  # that the request is a trial of
    refusals: int  # of the requests straight before it
    is_refused: bool = False
    complaint: Complaint | None = None  # once it has been refused, where ctxd's change may be the cause

    @staticmethod
    def of(indexed: IndexedHistory, cut: Cut, answers: Answers, last: "Attempt | None") -> "Attempt":
        answered, is_new = indexed.answered_length, remedies.is_new(cut, indexed)
        shortens = cut.caution.whole_from is None and any(place >= answered for place, _ in answers)
        remedy = trial.remedy if (trial := remedies.trial_of(cut, indexed)) else None
        change: ChangeAge = "new" if is_new or shortens else "old" if cut.digest else None
        refusals = last.refusals + 1 if last and last.is_refused and not last.remedy else 0
        return Attempt(cut.key, answered, change, shortens, remedy, refusals)

    def is_repeated_by(self, indexed: IndexedHistory, cut: Cut) -> bool:
        return (self.cut_key, self.answered_length) == (cut.key, indexed.answered_length)


class Healer:
    def __init__(self) -> None:
        self._attempts: Recent[Attempt] = Recent(MAX_AWAITED)

    def see_request(self, session: Session, attempt: Attempt) -> None:
        self._attempts.put(session.key, attempt)

    def take_last(self, session: Session) -> Attempt | None:
        return self._attempts.pop(session.key)

    def see_usage(self, session: Session, usage: Usage) -> None:
        attempt = None if usage.ending == "running" else self._attempts.pop(session.key)
        if attempt and attempt.remedy and not attempt.complaint:
            log.warning("refusal_healed", session=session.name, agent=session.agent, remedy=attempt.remedy)

    def see_failure(self, session: Session, failure: Failure) -> Signal | None:
        """Gives the signal for one retry, if ctxd's change may have caused this failure, which is no overflow."""
        attempt = self._attempts.get(session.key)
        if not (attempt and attempt.change and not attempt.is_refused and (complaint := _complaint_in(failure))):
            return None
        attempt = replace(attempt, is_refused=True)
        # Missing thinking follows a change of model.
        if attempt.change == "old" and complaint != "thinking is missing" and attempt.refusals + 1 < _STUCK_AFTER:
            self.see_request(session, attempt)
            return None
        self.see_request(session, replace(attempt, complaint=complaint))
        named = {"session": session.name, "agent": session.agent, "status": failure.status}
        if attempt.remedy:
            log.warning("refusal_not_healed", **named, remedy=attempt.remedy)
            return None
        log.warning("change_refused", **named, complaint=complaint)
        return signals.refusal_signal(session.room)


def _complaint_in(failure: Failure) -> Complaint | None:
    """What the provider objects to. None where the request's form cannot be the cause."""
    said = f"{(failure.code or '')[:200]} {failure.message[:MAX_READ_CHARS]}".lower()
    wordings = {None: (_INVALID, _TEMPLATE, _THINKING), 500: (_TEMPLATE,)}.get(failure.status, ())
    if _ACCOUNT.search(said) or not (failure.status in _REFUSALS or any(each.search(said) for each in wordings)):
        return None
    if _THINKING.search(said) and _VOID.search(said):
        return "thinking is void"
    return "thinking is missing" if _THINKING.search(said) and _MISSING.search(said) else "other"
