"""opencode: one plugin file."""

from ctxd.agents.agent import Agent, Hooks, Launcher, SavedInDatabase, Setup
from ctxd.agents.opencode import authorship, requests
from ctxd.agents.opencode.stream import Opencode
from ctxd.formats.guides import Guides


def _hooks() -> Hooks:
    from ctxd.agents.opencode import hooks

    return hooks


def _setup() -> Setup:
    from ctxd.agents.opencode import setup

    return setup


def _saved() -> SavedInDatabase:
    from ctxd.agents.opencode import saved

    return saved


def _launch() -> Launcher:
    from ctxd.agents.opencode import launch

    return launch


def _guides() -> Guides:
    from ctxd.agents.opencode import guides

    return guides


AGENT = Agent(
    name="opencode",
    title="opencode",
    stream=Opencode,
    inserts=authorship.INSERTS,
    replies_in=authorship.replies_in,
    speaker=requests.speaker,
    folder_in_instructions=requests.FOLDER_IN_INSTRUCTIONS,
    hooks=_hooks,
    setup=_setup,
    saved=_saved,
    launch=_launch,
    guides=_guides,
)
