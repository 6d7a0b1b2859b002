"""The agents of smolagents. They come through the gateway, and there is nothing to install."""

from ctxd.agents.agent import Agent
from ctxd.agents.callers import NO_SESSION, Incoming, Speaker
from ctxd.formats.inserts import Insert

_INSERTS = (
    # For a stream, which tells of a message without the action before it.
    Insert("tool", r"Observation:\nExecution logs:\n.*"),
    Insert("agent", r"Now proceed and carry out this plan\.(?=\n|\Z)"),
)
_PLANNER = b"You are a world expert at analyzing a situation"
_FIRST_PLAN = _PLANNER + b" to derive facts"  # it has only the task
_OPENING_BYTES = 200


def _speaker(request: Incoming) -> Speaker | None:
    """smolagents asks for a plan with a prompt of its own, and a shorter form of the history."""
    if _PLANNER not in (opening := request.messages[0][:_OPENING_BYTES]):
        return None
    return NO_SESSION if _FIRST_PLAN in opening else Speaker(request.session(), "planner")


AGENT = Agent(
    name="smolagents",
    title="smolagents",
    inserts=_INSERTS,
    speaker=_speaker,
)
