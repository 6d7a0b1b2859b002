"""Cline, and forks such as Roo Code. They come through the gateway, and there is nothing to install."""

from ctxd.agents.agent import Agent
from ctxd.agents.cline import authorship
from ctxd.formats.guides import Guides


def _guides() -> Guides:
    from ctxd.agents.cline import guides

    return guides


AGENT = Agent(name="cline", title="Cline", inserts=authorship.INSERTS, replies_in=authorship.replies_in, guides=_guides)
