"""Where slow work runs, off the event loop and with a deadline: in a thread, or in a child that can be killed."""

import asyncio
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import anyio

from ctxd.errors import CtxdError
from ctxd.framing import jsontext
from ctxd.logs import cause, log
from ctxd.store import stalls

_UPKEEP_S = 1.0
_LOOK_EVERY_S = 0.25

_Result = TypeVar("_Result")


class WorkFailed(CtxdError):
    pass


class Lane:
    """A few threads for one kind of work, so that it waits behind no other kind. The deadline includes the queue."""

    def __init__(self, work: str, width: int, deadline_s: float) -> None:
        self._work = work
        self._turns = anyio.CapacityLimiter(width)
        self._deadline_s = deadline_s

    async def in_thread(self, job: Callable[..., _Result], *arguments: object) -> _Result:
        """It is also given up, and left to itself, if it is waiting for a stalled disk."""
        watched, problem = stalls.Job(), f"{self._work} took more than {self._deadline_s:g} s"
        loop = asyncio.get_running_loop()  # a timer costs far less than a task
        timer: asyncio.TimerHandle

        def look() -> None:
            nonlocal timer, problem
            if watched.is_stuck():
                problem = stalls.REASON
                waiting.cancel()
            else:
                timer = loop.call_later(_LOOK_EVERY_S, look)

        with anyio.move_on_after(self._deadline_s) as waiting:
            timer = loop.call_later(_LOOK_EVERY_S, look)
            try:
                work = partial(watched.run, job, *arguments)
                return await anyio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=self._turns)
            finally:
                timer.cancel()
        raise WorkFailed(problem)

    async def in_child(self, job: str, **arguments: object) -> Any:
        """A job of `ctxd.engine.child`. One long call into C would hold up every thread of this process."""
        command = [sys.executable, "-P", "-m", "ctxd.engine.child", job, str(self._deadline_s)]
        with anyio.move_on_after(self._deadline_s):
            try:
                async with self._turns:
                    child = await anyio.run_process(command, input=jsontext.encode(arguments), check=False)
            except (OSError, anyio.BrokenResourceError) as error:
                raise WorkFailed(f"{self._work} could not start: {error or 'its process ended at once'}") from None
            if child.returncode:
                raise WorkFailed(f"{self._work} ended with status {child.returncode}")
            return jsontext.decode(child.stdout)
        raise WorkFailed(f"{self._work} took more than {self._deadline_s:g} s")


async def repeat(step: Callable[[], bool]) -> None:
    """Runs a step of the store's background work now and then, and again at once while it has more to do."""
    own_thread, more, last_problem = anyio.CapacityLimiter(1), False, None
    while True:
        await anyio.sleep(0 if more else _UPKEEP_S)
        try:
            more, last_problem = await anyio.to_thread.run_sync(step, abandon_on_cancel=True, limiter=own_thread), None
        except Exception as error:
            problem = cause(error)
            if problem != last_problem:
                log.warning("upkeep_failed", step=step.__name__, **problem)
            more, last_problem = False, problem
