"""Drives a Session as the engine does, with no store and no daemon."""

import tomllib

import msgspec

from ctxd.agents.judge import JUDGE
from ctxd.config import Config
from ctxd.events import Failure, ModelSeen, Outcome, Prompt, ToolResult, Usage
from ctxd.session.answer import Answer
from ctxd.session.heard import Heard
from ctxd.session.record import Record
from ctxd.session.session import Session
from ctxd.session.shared_state import SharedState

TOO_LONG = "prompt is too long: 210345 tokens > 200000 maximum"


class Driver:
    """Each method returns the kind of signal that it caused, or None; `signal` holds the latest one whole."""

    def __init__(self, config="", *, beside=None, name="s", agent=None, **seen):
        self.commons = beside.commons if beside else SharedState(msgspec.convert(tomllib.loads(config), Config))
        self.session = Session(Record(name, agent), self.commons)
        self.session.room.main = beside.session.room if agent else None
        self.signal = None
        self.see(ModelSeen(**seen))

    def see(self, event):
        self.session.wake(event, 1.0)
        return self._kind(self.session.see(event))

    def usage(self, tokens, output=0, **fields):
        return self.see(Usage(input_tokens=tokens, output_tokens=output, **{"may_repeat": False} | fields))

    def failure(self, message=TOO_LONG, **fields):
        return self.see(Failure(message=message, **fields))

    def prompt(self, text):
        self.session.wake(Prompt(text=text), 1.0)
        self.hear(text)

    def hear(self, *texts):
        """One message, or a whole history's."""
        heard = Heard()
        for text in texts:
            heard.add_text(JUDGE.passages(text), JUDGE)
        return self.session.hear(heard, from_start=len(texts) > 1)

    def result(self, text, replacement=None, **fields):
        result = self.session.joined(ToolResult(text=text, **fields))
        self.session.see_result(result, Answer(len(text), text=replacement), fetched=False)
        return self._kind(Outcome(signal=self.session.meter.threshold()))

    def _kind(self, outcome):
        self.signal = outcome.signal or self.signal
        return outcome.signal and outcome.signal.signal
