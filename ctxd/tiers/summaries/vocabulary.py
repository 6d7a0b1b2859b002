"""The words of failure. Every pattern that looks for one is made from these lists."""

# ruff: noqa: SIM905 (words read best as prose)

import re
from collections.abc import Iterable

FAILURE_WORDS = """error errors errored fail failed failure failures fatal panic panicked exception critical
    severe segfault sigsegv sigabrt abort aborted conflict fehler erreur ошибка""".split()
SHORT_FAILURE_WORDS = ["err", "crit", "emerg"]  # parts of too many other words to be looked for inside them
TROUBLE_WORDS = """cannot can't couldn't unable denied refused rejected unexpected undefined unresolved invalid
    crashed killed failing fails aborting mismatch mismatched forbidden unauthorized unreachable deadlock
    corrupt corrupted violation illegal unrecognized assertion expected unmet unsatisfied died OOMKilled
    CrashLoopBackOff ImagePullBackOff evicted NotReady unhealthy fehlgeschlagen échec""".split()
HINT_WORDS = """missing timeout unknown unavailable unsupported incompatible broken bad wrong actual expecting problem
    problems leak leaked lost overflow exceeded expired sigterm sigkill terminated offenses vulnerabilities
    incorrect insufficient malformed""".split()
WARNING_WORDS = "warning warnings warn deprecated deprecation warnung avertissement".split()
FAILURE_PHRASES = [
    *("not ok ", "segmentation fault", "core dumped", "traceback (", "Caused by", "undefined reference"),
    *("out of memory", "received signal", "DATA RACE", "Sanitizer: ", "bus error"),
]
CJK_FAILURES = "실패|오류|에러|예외|치명|错误|失败|异常|錯誤|失敗|異常|致命|エラー|例外|重大|严重|嚴重|심각".split("|")
CJK_TROUBLES = [
    *"수 없|못했|거부|초과|无法|無法|找不到|未找到|不存在|拒绝|超时|未定义|死锁|崩溃|不一致".split("|"),
    *"できません|一致しません|見つかりません|ありません|拒否|タイムアウト".split("|"),
]
CJK_WARNINGS = ["경고", "警告", "告警"]

# The whole value of a field or a cell, in lower case.
BAD_STATES = frozenset(
    word.lower().encode() for word in (*FAILURE_WORDS, *TROUBLE_WORDS, *CJK_FAILURES, "timeout", "timed_out", "down")
) - {b"expected", b"undefined", b"errors", b"failures"}


def spellings(words: Iterable[str]) -> list[bytes]:
    """Each word as written, with a capital, and in capitals."""
    forms = (form for word in words for form in (word, word[0].upper() + word[1:], word.upper()))
    return [form.encode() for form in dict.fromkeys(forms)]


def any_of(words: Iterable[bytes]) -> bytes:
    """Grouped by their first byte, which makes a search several times quicker."""
    rests: dict[bytes, list[bytes]] = {}
    for word in words:
        rests.setdefault(word[:1], []).append(re.escape(word[1:]))
    return b"|".join(b"%s(?:%s)" % (re.escape(first), b"|".join(each)) for first, each in rests.items())


def stems(words: Iterable[str]) -> list[bytes]:
    """The fewest strings of which each spelling of the words holds one."""
    forms = spellings(words)
    return [form for form in forms if not any(other != form and other in form for other in forms)]


FAILURE_STEMS = stems([*FAILURE_WORDS, *FAILURE_PHRASES, *CJK_FAILURES])
ANY_FAILURE = re.compile(any_of(FAILURE_STEMS))
