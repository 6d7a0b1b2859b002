"""Jobs that the daemon runs in a process of their own: arguments on stdin and the result on stdout, as JSON."""

import json
import re
import signal
import sys
from collections.abc import Callable

from ctxd.refs import to_bytes, to_text_in_place


def _shorten(link: str, shown_bytes: int, terms: object, focus: object) -> object:
    import msgspec

    from ctxd.tiers import arrival, policy
    from ctxd.tiers.focus import Focus

    given = msgspec.convert(terms, policy.Decision), msgspec.convert(focus, Focus)
    return msgspec.to_builtins(arrival.shorten(to_bytes(_read(link)), shown_bytes, *given, link))


def _excerpt(link: str, max_bytes: int, focus: object) -> str:
    import msgspec

    from ctxd.tiers.focus import Focus
    from ctxd.tiers.summaries import excerpt

    return excerpt(_read(link), max_bytes, msgspec.convert(focus, Focus))


def _matches(patterns: list[str], texts: list[str]) -> bool:
    return any(re.search(pattern, text, re.IGNORECASE) for pattern in patterns for text in texts)


def _read(path: str) -> str:
    with open(path, "rb") as file:
        return to_text_in_place(file.read())


_JOBS: dict[str, Callable[..., object]] = {"shorten": _shorten, "excerpt": _excerpt, "matches": _matches}

if __name__ == "__main__":
    signal.setitimer(signal.ITIMER_REAL, float(sys.argv[2]))  # it ends even if the daemon has been killed
    print(json.dumps(_JOBS[sys.argv[1]](**json.load(sys.stdin.buffer))))
