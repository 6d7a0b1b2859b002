"""The folder that an agent says it works in. Each tells its model, in the system prompt or an opening message."""

import os
import re
from html import unescape

from ctxd.agents import AGENTS
from ctxd.apis import REQUESTS, Request
from ctxd.gateway.identity import opening
from ctxd.history import Words

_IN_INSTRUCTIONS = re.compile("|".join(filter(None, (agent.folder_in_instructions for agent in AGENTS))), re.MULTILINE)
_IN_A_MESSAGE = re.compile("|".join(filter(None, (agent.folder_in_message for agent in AGENTS))))


def stated_folder(request: Request) -> str | None:
    """None unless this machine has that folder: the agent may run in a container."""
    found = [match for text in REQUESTS.instructions(request) for match in _IN_INSTRUCTIONS.finditer(text)]
    for turn in opening(request.history):
        for text in (part.text for part in turn.parts if isinstance(part, Words)):
            found += _IN_INSTRUCTIONS.finditer(text) if turn.role == "system" else ()
            found += filter(None, [_IN_A_MESSAGE.match(text)])
    if not found:
        return None
    path = next(filter(None, found[-1].groups()))  # a project's rules may come before the agent's own line
    return next(filter(os.path.isdir, (path, unescape(path))), None)
