"""What ctxd does about a tool result as it arrives, by itself or within a history."""

from msgspec.structs import replace

from ctxd.cuts import marks
from ctxd.engine import callers
from ctxd.engine.briefing import Briefing
from ctxd.engine.fetches import Fetches
from ctxd.engine.holding import Holder
from ctxd.engine.shorten import ResultToShorten, Shortener
from ctxd.engine.transcribing import Transcriber
from ctxd.engine.warner import Warner
from ctxd.errors import CtxdError
from ctxd.events import Outcome, ToolResult
from ctxd.logs import log
from ctxd.refs import to_bytes
from ctxd.session.answer import Answer
from ctxd.session.session import Session
from ctxd.tiers import policy


class Results:
    def __init__(
        self,
        shortener: Shortener,
        holder: Holder,
        warner: Warner,
        briefing: Briefing,
        fetches: Fetches,
        transcriber: Transcriber,
    ) -> None:
        self._shortener, self._holder, self._warner = shortener, holder, warner
        self._briefing, self._fetches, self._transcriber = briefing, fetches, transcriber

    async def see(self, session: Session, result: ToolResult) -> Outcome:
        """Answers a result from a stream, a hook or a command."""
        if links := marks.in_result(result.text):  # `ctxd run` or a proxy may have shortened it, under another name
            await self._holder.see(session.name, links)
        warning = self._warner.warning_for(session.name, result)
        outcome = await self._answer(session, result, warning if result.copies else None)
        if outcome.repeat:
            return outcome
        if warning and not result.copies:  # a hook has its own way to tell the model
            outcome = replace(outcome, advice=warning)
        whole = result if result.input else session.joined(result)  # which would trim its arguments
        stored = {link.ref for link in marks.in_result(outcome.replacement or "")}
        self._transcriber.see_result(session, whole, stored, is_fetched=policy.is_fetched(whole, session.room.config))
        signal = None if result.keep == "bound for a program" else session.meter.threshold()
        return replace(outcome, signal=signal) if signal else outcome

    async def in_history(self, session: Session, result: ToolResult, *, may_warn: bool) -> str | None:
        """What the model is to be sent in its place."""
        warning = self._warner.warning_for(session.name, result) if may_warn else None
        return (await self._answer(session, result, warning)).replacement

    async def _answer(self, session: Session, result: ToolResult, warning: str | None) -> Outcome:
        result, config = session.joined(result), session.room.config
        warning = None if result.keep else warning
        fetched = policy.is_fetched(result, config)
        if policy.is_too_small(result.text):
            answer = Answer(len(to_bytes(result.text)))
        else:
            room = session.room.room_bytes if result.must_fit else None
            unsettled = replace(result, id=None) if warning else result  # its answer is stored with the warning
            output = ResultToShorten(session.name, unsettled, session.focus(result), config, fetched, room)
            try:
                answer = await self._shortener.shorten(output)
                if answer.text and (caller := callers.current.get()) and caller.has_left():
                    raise CtxdError("the hook or command had stopped waiting")
            except CtxdError as error:
                answer = Answer(len(to_bytes(result.text)), reason=f"failed: {error}")
                log.warning(
                    "fallback", session=session.name, tool=result.tool, original_bytes=answer.size, reason=str(error)
                )
                session.books.see_fallback()
        outcome = session.see_result(result, answer, fetched=fetched)
        if warning:
            text = await self._warner.added(session.name, result, answer.text, warning, is_repeat=outcome.repeat)
            outcome = replace(outcome, replacement=text)
        if not outcome.repeat:
            await self._briefing.take_in_replies(session, result)
        if fetched and not outcome.repeat:
            outcome = replace(outcome, advice=await self._holder.follow(result))
            if result.keep != "bound for a program":
                for fetch in await self._fetches.in_result(result, result.shown_bytes or answer.size, session.name):
                    session.books.see_fetch(fetch)
        return outcome
