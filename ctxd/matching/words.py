"""English word forms. A stem begins every regular form of its word, so a plain search for it finds them all."""

from functools import cache, lru_cache
from itertools import pairwise

# In a question, these say who is meant, or when, or only that something is asked. The answer need not have them.
_FRAMING = """agent assistant model user end turn come came thing kind way exact really actually happen apart
    instead put go use make take give say tell ask want need work latest last recent newest current first originally"""
_ASKING = {
    "user": "user, i ask, i say, i want, i tell",
    "call": "command, invoke",
    "late": "latest, last, recent, newest, current, now, next, still, so far, how far, final, end up, "
    "in progress, at the moment, about to, outstanding",
    "early": "first, original, initial, opening, at the start, beginning",
}

_INFLECTIONS = ("ing", "ed", "s", "e", "y", "i")
_DERIVATIONS = ("ment", "ion", "anc", "enc", "abl", "ful", "at", "al", "er", "or", "ur", "iv", "iz", "ic", "ly")
_IRREGULAR = """begin began begun, break broke broken, bring brought, build built, buy bought, catch caught, child
    children, choose chose chosen choice, decide decision, die died dying, find found, freeze froze frozen, give
    gave given, go goes going went gone, grow grew grown, hang hung, hide hid hidden, hold held, index indices, keep
    kept, know knew known, leave left, lose lost loss, make made, mean meant, pay paid, run ran, say said, see saw
    seen, send sent, show shown, spend spent, stand stood, stick stuck, take took taken, tell told, think thought,
    throw threw thrown, try tried, understand understood, use used using, write wrote written"""
# A question about the work seldom has the words in which the work was told.
_RELATED = {
    "why, cause, reason": "because, cause, reason, culprit, due to, the problem is, the issue is, turns out",
    "rule out, reject, eliminate, discard, abandon, dead end": "reject, eliminate, "
    "discard, abandon, dead end, not the cause, not the problem, not the issue, not the culprit, isn't the, "
    "is not the, wasn't the, was not the, it's not, unrelated, no effect, no difference, didn't help, did not help, "
    "didn't work, did not work, won't work, red herring",
    "rule out, eliminate": "rule out, ruled out, rules out, ruling out, rule that out, rules that out, ruled that out",
    "decide, choose, pick, agree, settle": "decide, choose, pick, agree, go with, going with, went with, let's use",
    "fix, solve, cure, resolve": "fix, solve, resolve, solution, workaround",
    "remain, pending, outstanding, unfinished": "remain, pending, todo, not yet, still need, next step",
}


@lru_cache(maxsize=4096)
def stem(word: str) -> str:
    """For a word in lower case."""
    if not (word.isascii() and word.isalpha()):
        return word
    for endings, shortest in ((_DERIVATIONS, 4), (_INFLECTIONS, 3)):
        for ending in endings:
            if word.endswith(ending) and len(word) - len(ending) >= shortest:
                return stem(word.removesuffix(ending))
    return word[:-1] if len(word) > 3 and word[-1] == word[-2] else word


def stems_of(word: str) -> tuple[str, ...]:
    """Its own, and those of its irregular forms."""
    return _irregular().get(stem(word), (stem(word),))


def framing_in(words: list[str]) -> set[str]:
    """Those of a question's words that say little by themselves, such as the two halves of "rule out"."""
    return {word for word in words if stem(word) in _framing()}.union(*idioms_in(words))


def idioms_in(words: list[str]) -> list[tuple[str, str]]:
    subjects = {tuple(map(stem, subject.split())) for each in _RELATED for subject in each.split(", ")}
    return [pair for pair in pairwise(words) if tuple(map(stem, pair)) in subjects]


def leanings_of(words: list[str]) -> frozenset[str]:
    """Whether a question is about the `user`'s words or a `call`, and about what came `early` or `late`."""
    return frozenset(leaning for leaning, cues in _ASKING.items() if _mentions(words, cues))


def _mentions(words: list[str], phrases: str) -> bool:
    def base(some: list[str]) -> str:
        return f" {' '.join(stems_of(word)[0] for word in some)} "

    text = base(words)
    return any(base(phrase.split()) in text for phrase in phrases.split(", "))


@cache
def _framing() -> frozenset[str]:
    return frozenset(each for word in _FRAMING.split() for each in stems_of(word))


def related_to(words: list[str]) -> list[tuple[str, ...]]:
    """For each thing that these words ask about, the stems and phrases in which an answer may put it."""
    return [
        tuple(each for cue in cues.split(", ") for each in stems_of(cue))
        for subjects, cues in _RELATED.items()
        if _mentions(words, subjects)
    ]


@cache
def _irregular() -> dict[str, tuple[str, ...]]:
    groups = (tuple(dict.fromkeys(map(stem, forms.split()))) for forms in _IRREGULAR.split(","))
    return {each: group for group in groups for each in group}
