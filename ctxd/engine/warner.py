"""Gets a warning to a model that has copied one of ctxd's marks, with the result of that very call."""

from ctxd.cuts import imitation
from ctxd.engine.workers import Lane
from ctxd.errors import CtxdError
from ctxd.events import ToolCall, ToolResult
from ctxd.logs import log
from ctxd.recent import Recent
from ctxd.refs import ref_of, to_bytes
from ctxd.store import Store


class Warner:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lane = Lane("storing a warning", width=2, deadline_s=10)
        self._due: Recent[str] = Recent()  # by session and call id

    def see_call(self, session: str, call: ToolCall) -> None:
        """A session keeps only the start of each argument, so a stream's call is read as it passes."""
        if warning := imitation.warning(call):
            self._due.put((session, call.id), warning)
        else:
            self._due.pop((session, call.id))  # some servers give every call the same id

    def warning_for(self, session: str, result: ToolResult) -> str | None:
        warning = imitation.warning(result) if result.input or result.command else None
        warning = warning or self._due.get((session, result.id))
        return None if not warning or warning in result.text else warning

    async def added(
        self, session: str, result: ToolResult, summary: str | None, warning: str, *, is_repeat: bool
    ) -> str | None:
        """The result with the warning, stored as its call's answer. One that the model has had stays as it was."""
        text = f"{summary or result.text}\n\n{warning}"
        if not result.id:
            return text
        key = session, result.id, ref_of(to_bytes(result.text))
        try:
            if is_repeat:
                first = await self._lane.in_thread(self._store.settled, *key)
            else:
                first = await self._lane.in_thread(self._store.settle, *key, text)
        except CtxdError as error:
            log.warning("fallback", session=session, what="a warning was not stored", reason=str(error))
            return None
        return first.text if first else None
