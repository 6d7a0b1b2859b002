"""Finds the model calls that a fork's transcript has copied from another's, so that a total counts them once."""

from ctxd.agents.recording import Transcript
from ctxd.framing import jsontext
from ctxd.recent import Recent

MAX_REMEMBERED_CALLS = 100_000


class Forks:
    """Takes transcripts in any order. Of two that share a call, the later one is taken for the copy."""

    def __init__(self) -> None:
        self._makers = Recent[tuple[str, str | None]](2 * MAX_REMEMBERED_CALLS)  # of each, with its time and without

    def count_copied(self, transcript: Transcript) -> int:
        """How many of its first calls another conversation has too.

        Two sessions may well open alike. So a call must have the same time too, unless the agent says that it forked.
        """
        own, copied, has_diverged = (transcript.session, transcript.agent), 0, False
        for number, call in enumerate(transcript.calls, 1):
            if not call.answer:
                continue
            content = hash(jsontext.encode([call.tokens, call.answer]))
            timed = hash((content, call.at)) if call.at else None
            has_diverged |= self._makers.get(content if transcript.is_fork else timed) in (None, own)
            if has_diverged:
                for key in filter(None, (content, timed)):
                    self._makers.put(key, own)
            else:
                copied = number
        return copied
