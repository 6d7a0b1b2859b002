"""English word forms. A stem begins every regular form of its word, so a plain search for it finds them all."""

from functools import cache, lru_cache

QUESTION_WORDS = frozenset(["what", "which", "who", "whom", "whose", "when", "where", "why", "how"])
_STOP_WORDS = """a about after again all also am an and any anything are as at be been before being besides between
    both but by can could did do does doing during each either else exactly far for from get gets got had has have
    he her here him his i if in into is it its itself just let many me might more most much must my now of on one
    onto or other our over own please s same shall she should since so some something still such t than that the
    their them themselves then there these they this those through to too until up upon us very was we were whether
    while will with would yet you your d ll m re ve"""
STOP_WORDS = QUESTION_WORDS | frozenset(_STOP_WORDS.split())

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
    "rule out, reject, eliminate, discard, abandon, dead end": "ruled out, rule out, rules out, reject, eliminate, "
    "discard, abandon, dead end, not the cause, not the problem, not the issue, not the culprit, isn't the, "
    "is not the, wasn't the, was not the, it's not, unrelated, no effect, no difference, didn't help, did not help, "
    "didn't work, did not work, won't work, red herring",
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


def related_to(words: list[str]) -> list[tuple[str, ...]]:
    """For each thing that these words ask about, the stems and phrases in which an answer may put it."""
    stems = {each for word in words for each in stems_of(word)}
    return [
        tuple(each for cue in cues.split(", ") for each in stems_of(cue))
        for subjects, cues in _RELATED.items()
        if any(stems.issuperset(map(stem, subject.split())) for subject in subjects.split(", "))
    ]


@cache
def _irregular() -> dict[str, tuple[str, ...]]:
    groups = (tuple(dict.fromkeys(map(stem, forms.split()))) for forms in _IRREGULAR.split(","))
    return {each: group for group in groups for each in group}
