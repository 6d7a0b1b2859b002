"""Cline, and what its forks share with it. It comes through the gateway, and there is nothing to install."""

import re

from ctxd.agents.agent import Agent
from ctxd.agents.callers import FOLDER, Incoming, Speaker
from ctxd.agents.cline import authorship
from ctxd.budget.limit import short_of
from ctxd.events import AgentLimit

_USAGE = re.compile(rb"\\n# Context Window Usage\\n[\d,.]{1,12} / ([\d,]{1,6}(?:\.\d{1,3})?)K tokens used \(")
_STATUS_BYTES = 1000  # the line is near the end of the status, and so below all that a tool printed
_RESERVES = {64_000: 27_000, 128_000: 30_000}  # else a fifth of the window, up to the next
_MOST_RESERVE = 40_000


def _speaker(request: Incoming) -> Speaker | None:
    """Cline's status states the window in its settings, which decides the size at which it drops old messages."""
    if not (stated := _USAGE.findall(request.messages[-1][-_STATUS_BYTES:])):
        return None
    window = round(float(stated[-1].replace(b",", b"")) * 1000)
    reserve = _RESERVES.get(window, min(window // 5, _MOST_RESERVE))
    return Speaker(request.session(), limit=AgentLimit("cline", short_of(window, reserve)))


AGENT = Agent(
    name="cline",
    title="Cline",
    inserts=authorship.INSERTS,
    replies_in=authorship.replies_in,
    speaker=_speaker,
    folder_in_instructions=rf"^(?:Current|Primary) Working Directory: {FOLDER}$",
)
