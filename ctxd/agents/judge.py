"""The one judge, which knows every agent's marks. It stands apart so that `ctxd wrap` does not wait for its imports."""

from functools import partial

from ctxd.agents import AGENTS, loaders
from ctxd.session.judge import Judge

JUDGE = Judge(
    (each for agent in AGENTS for each in agent.inserts),
    (agent.replies_in for agent in AGENTS if agent.replies_in),
    loaders("guides").values(),
    (partial(lambda load: load().CONVENTION, load) for load in loaders("convention").values()),
)
