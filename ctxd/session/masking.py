"""Hides passwords and keys in what a brief quotes. It goes by their usual forms, so it cannot find them all."""

import re
from functools import lru_cache

_MASK = "***"
_VALUE = r"""(?:"[^"\n]*"|'[^'\n]*'|[^\s"'&;|,]+)"""
_LITERAL = rf"""(?!["']?\$){_VALUE}"""  # `$TOKEN` gives nothing away
_SECRET_NAME = (
    r"(?:passw(?:or)?d|passphrase|pass|pwd|secret|token|credentials?|auth"
    r"|(?:api|access|secret|private)-?key|[_-]key)"
)

# In each pattern, what follows the first group is the secret.
_KEYS = [
    re.compile(pattern)
    for pattern in (
        r"(://[^\s/:@]*:)[^\s/]+(?=@)",
        r"(https?://)[\w-]{20,}(?=@)",
        r"(?i)(\b(?:authorization: *(?:(?:bearer|basic|token) +)?|bearer +(?=\S{12})|cookie: *))(?!bearer|basic|token)"
        r"[^\s\"'$]+",
        r"()\b(?:[sr]k[-_](?=[\w-]*\d)|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|npm_(?!config)|pypi-|AIza)[\w-]{16,}",
        r"()\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
        r"()\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
        r"(-----BEGIN [A-Z ]*PRIVATE KEY-----)[^-]+",
        rf"((?:PASSWORD|PASSWD|_PASS|_PWD|SECRET|TOKEN|_KEY)=){_LITERAL}",
    )
]
_ARGUMENTS = [
    re.compile(pattern)
    for pattern in (
        rf"""(?i)({_SECRET_NAME}(?:_\w{{1,20}})?(?:=|\\?["']?: *))(?![=:]){_LITERAL}""",
        rf"(?i)((?<!\S)--?[\w-]{{0,30}}?{_SECRET_NAME} +)(?![-<>]){_LITERAL}",
        rf"(?i)([?&](?:key|sig|signature|x-amz-signature)=){_LITERAL}",
        rf"(?i)(\b(?:identified by|password) +(?=')|\b(?:config|configure) set +\S{{0,80}}{_SECRET_NAME} +){_LITERAL}",
        r"""(\bcurl\b[^\n|;]{0,500}? (?:-u|--user)[ =]?["']?[^\s:]*:)[^\s"'$]+""",
        rf"(\b(?:mysql\w*|mariadb)\b[^\n|;]{{0,500}}? -p){_LITERAL}",
        rf"(\b(?:sshpass|login|mongo\w*|twine)\b[^\n|;]{{0,500}}?(?<= )-p *){_LITERAL}",
        rf"(\bredis-cli\b[^\n|;]{{0,500}}? -a +){_LITERAL}",
        rf"(\becho +){_LITERAL}(?= *\|[^\n|;]{{0,200}}(?:--password-stdin|--with-token|sudo -S))",
    )
]


def mask_keys(text: str) -> str:
    """Only forms that are secrets wherever they stand, so that code and error messages stay readable."""
    return _masked(text, _KEYS)


@lru_cache(maxsize=1)  # the journal and the ledger ask in turn
def mask_command(command: str) -> str:
    return _masked(mask_keys(command), _ARGUMENTS)


def _hide(found: re.Match[str]) -> str:
    return found[1] + _MASK


def _masked(text: str, patterns: list[re.Pattern[str]]) -> str:
    for pattern in patterns:
        text = pattern.sub(_hide, text)
    return text
