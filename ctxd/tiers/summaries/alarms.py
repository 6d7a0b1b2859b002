"""How loudly a line speaks of trouble, from 0 to 1, whichever tool wrote it.

A vocabulary look-up over the distinct lines finds candidates. Only those meet the slower patterns.
"""

import re
from collections.abc import Iterable
from itertools import compress, count, islice
from operator import not_

from ctxd.tiers.summaries import vocabulary
from ctxd.tiers.summaries.output import RED, Output

_VERDICT = 1.0  # a test or job has failed, as against an error that it may have expected
FAILURE = 0.9
TROUBLE = 0.62
WARNING = 0.4
_HINT = 0.3
_MAYBE = 0.01  # a word that counts only within a phrase
_MAX_LINE_BYTES = 3000
_MAX_CANDIDATES = 3000

_PHRASE_WORDS = "not no timed exit exited out fault dumped traceback caused returned signal non-zero race severity"
_MARKS = "✖ ✗ ✘ ✕ × ❌ ● ⨯ 💥 [-] !!! ERR!"


def _vocabulary() -> dict[bytes, float]:
    weights = {}
    for words, plain, stressed in (
        (_PHRASE_WORDS.split(), _MAYBE, _MAYBE),
        (vocabulary.HINT_WORDS, _HINT, TROUBLE),
        (vocabulary.WARNING_WORDS, _HINT, WARNING),
        (vocabulary.TROUBLE_WORDS, TROUBLE, TROUBLE),
        (vocabulary.FAILURE_WORDS + vocabulary.SHORT_FAILURE_WORDS, TROUBLE, FAILURE),
    ):
        for word in words:
            for form in (word, word.lower(), word.capitalize(), word.upper()):
                for end in ("", ".", ":", "!"):
                    weights[(form + end).encode()] = stressed if form.isupper() or end in (":", "!") else plain
    weights |= dict.fromkeys(b"FAIL FAIL: FAILED FAILED: FAILURE FAILURE!".split(), _VERDICT)
    return weights | dict.fromkeys(_MARKS.encode().split(), 0.8) | {RED: _HINT, b"\x03": _MAYBE}


_WEIGHTS = _vocabulary()
_KNOWN = frozenset(_WEIGHTS)
_SEPARATORS = bytes.maketrans(b'[](){}<>,;"=|#', b" " * 14)
_FORMS = (
    rb" {0,12}\d{1,3}\) "  # a numbered failure
    rb"|E {2,}\S|_{3,} \S"  # an explanation or title of a failed test
    rb"| {0,12}\[-\] | ?! [A-Z\[]"
    rb"|[EF]\d{4} \d\d:"  # a level as one letter before the date
)
_LOCATED = rb"[\w./\\@+-]{1,200}\.[A-Za-z]{1,6}(?::\d{1,7}[: ]|\(\d{1,7}[,)])"
_HAS_FORM = re.compile(rb"\n(?=" + _FORMS + rb"|[\w./\\@+-]{3,200}+[:(]\d)")
_POINTER = re.compile(rb"(?:==\d+==)?\s{1,12}(?:--> |#0 |at \S+(?: ?\(|:))")
_HEADLINE = re.compile(rb"(?!\s*+(?:at|by|note:|help:) )\W*+\w")
_FAILURE_FORM = re.compile(_FORMS)
_LOCATION_FIRST = re.compile(_LOCATED)
_BAD_STATUS = re.compile(rb'" [45]\d\d ')
_CJK = "|".join(vocabulary.CJK_FAILURES)
_CJK_TROUBLE = "|".join(vocabulary.CJK_TROUBLES)
_CJK_WARNING = "|".join(vocabulary.CJK_WARNINGS)
_ANY_CJK = re.compile(f"{_CJK}|{_CJK_TROUBLE}|{_CJK_WARNING}".encode())
_CJK_WEIGHTS = {
    word.encode(): weight
    for words, weight in ((_CJK, 0.8), (_CJK_TROUBLE, TROUBLE), (_CJK_WARNING, WARNING))
    for word in words.split("|")
}
_FAILURE_PHRASE = re.compile(
    vocabulary.any_of(vocabulary.spellings(vocabulary.FAILURE_PHRASES)) + rb"|Severity: (?i:high|critical)"
)
_TROUBLE_PHRASES = (
    *(b"not found", b"Not found", b"could not", b"Could not", b"no such ", b"No such ", b"timed out", b"Timed out"),
    *(b"No space", b"No rule", b"No module", b"No match"),
    *(verb + b" not " for verb in b"is are was were does did do can has".split()),
)
# A search is quick only while every alternative starts with a plain letter.
_PHRASE = re.compile(
    b"|".join((_FAILURE_PHRASE.pattern, vocabulary.any_of(_TROUBLE_PHRASES), rb"No [\w ]{1,30} (?:found|available)"))
)
_GRAVE = re.compile(rb"rror:|DATA RACE|Sanitizer: ")  # though the line calls itself a warning
_EXIT = re.compile(
    rb"[Ee]xit(?:ed|ing)?(?: with)?(?: exit)?(?: (?:code|status|value):?)? \(?-?[1-9]|non-zero (?:exit|code)"
    rb"|\*\*\* .{0,200}Error \d"
)
_THROWN = re.compile(rb"(?:Error|Exception|Failure)(?<=\w\w.....)(?::|$|\) | \[)")
_COMPILER_ERROR = re.compile(rb"(?:^|[:\d-] +)error(?:\[| [A-Z]+\d|  | [A-Z])|##\[error\]|<(?:failure|error)\b")
_LEVEL = re.compile(rb'(?:": ?"|=|\[)(?:(error|fatal|panic|critical|crit|emerg|failed)|warn|warning)(?:"(?!:)|[\] ])')
_TALLY = re.compile(rb"[1-9]\d{0,9} (?:tests? )?(?:errors?|fail(?:ed|ing|ures?))\b|^\W{0,9}Failed\b|\.\.Failed")
_MAY_BE_NOTHING = re.compile(rb'0(?<![\d.:]0)(?![\d.])|:0\b|[Nn]o |without|null|false|[Nn]one|nil|""|\[\]')
_NOTHING_WRONG = re.compile(
    (
        r"\b(?:0|[Nn]o|without) (?:\w+ )?(?:[Ee]rror|[Ff]ail|[Ww]arn|[Pp]roblem|vulnerab)\w*"
        r'|(?:[Ee]rr|ERR|[Ff]ail|FAIL|[Ww]arn)\w{0,8}"? ?[=:] {0,8}"?(?:0|null|false|[Nn]one|<?nil|"|\[\])'
        r"(?=\s{0,20}(?:$|[^\w\s.]|\.(?!\w))|\s{1,20}\w{1,40} ?[=:])"  # not "TypeError: null is not an object"
        rf"|(?:{_CJK}|{_CJK_WARNING})(?::|：| ){{0,2}}0(?![.\dx])|\b0 ?(?:个|件の?|개의?) ?(?:{_CJK}|{_CJK_WARNING})"
    ).encode()
)
_PASSED_FIRST = re.compile(
    r"\W{0,12}?(?:✓|✔|√|\[\+\]|ok \d|ok  |PASS(?:ED)?\b|SKIP|XFAIL|RUN |OK \]|Start +\d|Subtest:|<testcase )".encode()
)
_PASSED = re.compile(rb" (?:PASSED|SKIPPED|XFAIL|Passed |\.{2,}+ (?:ok|skipped|ignored))")
_FAILED_ANYWAY = re.compile(rb"FAILED|Failed\b|<failure|<error")
_QUIET = frozenset(b"INFO DEBUG TRACE info debug note: help: NOTICE".split())
_ECHO = re.compile(  # a command or source code, which may speak of errors without being one
    rb"\s{0,40}(?:\++ |\$ |\d{1,6} +\| |##\[group\]|exit \d+$"
    rb"|(?:raise|except|throw|catch|if|def|return|echo|printf|import|at|checking) )"
)


def find_alarms(output: Output) -> dict[int, float]:
    """The weight of every line that has one, in the order of the lines."""
    firsts = sorted(output.first_of_shape.values())
    lines = list(map(output.lines.__getitem__, firsts))
    if max(map(len, lines)) > _MAX_LINE_BYTES:
        lines = [line if len(line) <= _MAX_LINE_BYTES else line[:2000] + line[-1000:] for line in lines]
    text = _BAD_STATUS.sub(b" \x03 ", _HAS_FORM.sub(b"\n\x03 ", b"\n" + b"\n".join(lines)))[1:]
    if b"\xe3" in text or len(text.translate(None, bytes(range(0xE4, 0xEE)))) < len(text):
        text = _ANY_CJK.sub(b" \x03 ", text)
    spaced = _spaced(text).split(b"\n")
    found = list(compress(count(), map(not_, map(_KNOWN.isdisjoint, map(bytes.split, spaced)))))
    if len(found) > _MAX_CANDIDATES:
        found = _loudest(found, spaced)
    by_shape = {}
    for at in found:
        if (weight := _weigh(lines[at], spaced[at].split())) >= _HINT:
            by_shape[output.shapes[firsts[at]]] = weight
    for at in _pointed_at(output, compress(firsts, map(_POINTER.match, lines))):
        if b"arning" not in output.lines[at]:
            by_shape[output.shapes[at]] = max(TROUBLE, by_shape.get(output.shapes[at], 0))
    return {at: by_shape[output.shapes[at]] for at in compress(count(), map(by_shape.__contains__, output.shapes))}


def is_exit(line: bytes) -> bool:
    """Whether the line only reports that a command failed, so that the cause stands before it."""
    return (b"xit" in line or b"***" in line or b"non-zero" in line) and bool(_EXIT.search(line, 0, 1000))


def has_passed(line: bytes) -> bool:
    return bool(_PASSED_FIRST.match(line) or _PASSED.search(line))


def _pointed_at(output: Output, pointers: Iterable[int]) -> list[int]:
    """Lines that head a stack or a source location, which makes them diagnostics whatever their words."""
    shapes = {output.shapes[at] for at in pointers}
    places = compress(count(-1), map(shapes.__contains__, output.shapes)) if shapes else ()
    heads = (at for at in places if at >= 0 and output.shapes[at] not in shapes)
    return [at for at in islice(heads, _MAX_CANDIDATES) if _HEADLINE.match(output.lines[at])]


def _spaced(text: bytes) -> bytes:
    """Words set apart, but not the parts of paths and identifiers: `test_error_page` is no alarm."""
    text = text.replace(b":", b": ").replace(RED, b" " + RED + b" ").replace(b"...", b" ")
    return (
        text.replace(b"Error", b" Error")
        .replace(b"Exception", b" Exception")
        .replace(b"Warning:", b" Warning:")
        .translate(_SEPARATORS)
    )


def _loudest(found: list[int], spaced: list[bytes]) -> list[int]:
    """The candidates with the strongest words; among equals, those nearest to either end."""
    middle = len(spaced) // 2
    return sorted(found, key=lambda at: (_strongest(spaced[at].split()), abs(at - middle)))[-_MAX_CANDIDATES:]


def _strongest(words: list[bytes]) -> float:
    return max(map(_WEIGHTS.__getitem__, _KNOWN.intersection(words)), default=0.0)


def _weigh(line: bytes, words: list[bytes]) -> float:
    marked, line = line, line.replace(RED, b"")
    red = len(line) < len(marked)
    if has_passed(line) and not _FAILED_ANYWAY.search(line):
        return 0.0
    weight = _strongest(words)
    if (weight >= _HINT or not line.isascii()) and _MAY_BE_NOTHING.search(line):
        line = _NOTHING_WRONG.sub(b"", line)
        words = _spaced(line).split()
        weight = _strongest(words)
    if weight < FAILURE:
        weight = max(weight, _by_pattern(line))
    loud = [word for word in filter(_KNOWN.__contains__, words) if _WEIGHTS[word] >= WARNING]
    if loud and loud[0].lower().startswith(b"warn") and not _GRAVE.search(line):
        return WARNING
    if _ECHO.match(line) and not line.startswith(b"+++ "):
        return weight * 0.3
    if (weight < FAILURE or b": note: " in line) and not _QUIET.isdisjoint(words[:12]):
        weight *= 0.55
    return min(1.05, weight + 0.1) if red and weight >= _HINT else weight


def _by_pattern(line: bytes) -> float:
    if _THROWN.search(line) or (b"error" in line and _COMPILER_ERROR.search(line)) or _FAILURE_FORM.match(line):
        return FAILURE
    if is_exit(line):
        return FAILURE
    level = _LEVEL.search(line)
    weight = 0.0 if not level else FAILURE if level[1] else WARNING
    if (b"rror" in line or b"ail" in line) and _TALLY.search(line):
        return max(weight, 0.85)
    if phrase := _PHRASE.search(line):
        is_failure = _FAILURE_PHRASE.match(phrase[0])
        weight = max(weight, FAILURE if is_failure else WARNING if phrase[0].endswith(b" not ") else TROUBLE)
    if _LOCATION_FIRST.match(line) or _BAD_STATUS.search(line):
        weight = max(weight, 0.55)
    if not line.isascii():
        weight = max([weight, *map(_CJK_WEIGHTS.__getitem__, _ANY_CJK.findall(line))])
    return weight
