"""What a request says before the model's first answer: the agent's folder, and a name for its session."""

import hashlib
import os
import re
from functools import cached_property
from html import unescape

from ctxd.agents import AGENTS
from ctxd.agents.judge import JUDGE
from ctxd.apis import REQUESTS, Request
from ctxd.cuts.dialogue import UNREADABLE, Dialogue
from ctxd.history import Media, ParsedMessage, Result, Words
from ctxd.refs import to_bytes

_MAX_TURNS = 24
_IN_INSTRUCTIONS = re.compile("|".join(filter(None, (agent.folder_in_instructions for agent in AGENTS))), re.MULTILINE)
_IN_A_MESSAGE = re.compile("|".join(filter(None, (agent.folder_in_message for agent in AGENTS))))


class Opening:
    """Nothing is read until it is asked for, since most agents name their sessions and a folder is needed once."""

    def __init__(self, request: Request) -> None:
        self._request = request

    @cached_property
    def stated_folder(self) -> str | None:
        """None unless this machine has that folder: the agent may run in a container."""
        found = [match for text in REQUESTS.instructions(self._request) for match in _IN_INSTRUCTIONS.finditer(text)]
        for turn in self._turns:
            for text in (part.text for part in turn.parts if isinstance(part, Words)):
                found += _IN_INSTRUCTIONS.finditer(text) if turn.role == "system" else ()
                found += filter(None, [_IN_A_MESSAGE.match(text)])
        if not found:
            return None
        path = next(filter(None, found[-1].groups()))  # a project's rules may come before the agent's own line
        return next(filter(os.path.isdir, (path, unescape(path))), None)

    def session(self, runs_in: str | None) -> str:
        """The system prompt is left out, since it may tell the time. The folder keeps two projects' texts apart."""
        digest = hashlib.sha256(to_bytes(self.stated_folder or runs_in or ""))
        for turn in self._turns:
            for part in turn.parts if turn.role != "system" else ():
                if isinstance(part, Words | Result | Media):
                    digest.update(to_bytes(part.data if isinstance(part, Media) else part.text))
        return f"gateway-{digest.hexdigest()[:16]}"

    @cached_property
    def _turns(self) -> list[ParsedMessage]:
        history, turns, is_asked = self._request.history, [], False
        dialogue = Dialogue(history, JUDGE.conventions)
        for index in range(min(len(history.messages), _MAX_TURNS)):
            if (turn := dialogue.read(index).parsed).stays != UNREADABLE:
                if turn.role == "assistant" and is_asked:
                    break
                is_asked |= turn.role in ("user", "tool")
                turns.append(turn)
        return turns
