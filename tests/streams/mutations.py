"""Real frames with something changed: more likely to reach a dialect's corners than random JSON is."""

import copy
import functools

from tests.apis import test_replies
from tests.streams.captures import NAMES, frames
from tests.streams.deltas import SOURCES


@functools.cache
def streams():
    """Lists of frames."""
    requests = [[{key: [call, result]}, call, result] for key, call, result in test_replies.HISTORIES.values()]
    calls = [stream for _, stream in test_replies.CALLS.values()]
    deltas = [[source("a", 1)] for source in SOURCES]
    found = [
        *map(frames, NAMES),
        *requests,
        *calls,
        *deltas,
        *test_replies.FAILURES.values(),
        *test_replies.STREAMED_CALLS,
    ]
    return [stream[:60] for stream in found]


def places(value):
    """Each container in a value, with each of its keys or indices."""
    for step in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, step
        yield from places(value[step])


@functools.cache
def vocabulary():
    pairs = [(step, holder[step]) for holder, step in places(streams()) if isinstance(step, str)]
    kinds = {value for step, value in pairs if step in ("type", "object") and isinstance(value, str)}
    return sorted({step for step, _ in pairs}), sorted(kinds)


def mutated(frame, random):
    keys, kinds = vocabulary()
    frame = copy.deepcopy(frame)
    for _ in range(random.randint(1, 3)):
        holder, step = random.choice([*places(frame), (frame, "type")])
        donor, taken = random.choice([*places(random.choice(random.choice(streams())))])
        odd = [None, True, False, -1, 0, 1.5, 10**30, "", "\ud83d", [], {}, [None], [[]], [{}], random.choice(kinds)]
        if random.random() < 0.3:
            holder, step = frame, random.choice([random.choice(keys), str(taken)])
        holder[step] = copy.deepcopy(donor[taken]) if random.random() < 0.3 else random.choice(odd)
    return frame
