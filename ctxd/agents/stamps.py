"""Whether a plugin's payloads are those that this daemon reads.

A plugin stamps each payload with its `protocol`, a number that rises when the agent's `hooks.py` could no longer read
the payloads of the plugin before. It does not follow ctxd's version, so most upgrades leave an install working.

A refusal is an error, which a plugin of any age shows once and then treats as it does a missing daemon.
"""

from ctxd.agents.hook_call import HookCall
from ctxd.client.wire import OLDER_DAEMON
from ctxd.errors import CtxdError
from ctxd.formats.fields import Json, integer
from ctxd.recent import Recent

_stale_sessions = Recent[bool]()


def refuse_if_stale(hook: HookCall, payload: Json, reads: int, *, looks_stale: bool) -> None:
    """`reads` is the protocol that the daemon reads. Raises CtxdError.

    A payload with no stamp may be the agent's own, so it is refused only if it `looks_stale`. Few of a stale plugin's
    do. The rest of its session is refused too, or the plugin would half work, and complain anew at every call.
    """
    agent, session, stamp = hook.program, hook.session, integer(payload.get("protocol"))
    if stamp is None and looks_stale:
        _stale_sessions.put((agent, session), True)
    if _stale_sessions.get((agent, session)) if stamp is None else stamp < reads:
        raise CtxdError(f"the plugin is out of date: run `ctxd install {agent}`, then restart {agent}")
    if stamp is not None and stamp > reads:
        raise CtxdError(OLDER_DAEMON)
