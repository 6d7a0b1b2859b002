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
_IN_SECRET_NAME = "pass pwd secret token credent auth key"


class _Forms:
    """Patterns in which all after the first group is a secret. Most texts hold none, and a search for each is slow.

    So each comes with its cues: lower-case strings, parted by spaces, one of which is in anything that it matches.
    """

    def __init__(self, *forms: tuple[str, str]) -> None:
        self._forms = [(cues.split(), re.compile(pattern)) for cues, pattern in forms]
        self._cues = {cue for cues, _ in self._forms for cue in cues}

    def masked(self, text: str) -> str:
        folded = text.casefold()
        found = {cue for cue in self._cues if cue in folded}
        for cues, pattern in self._forms if found else ():
            if not found.isdisjoint(cues):
                text = pattern.sub(lambda secret: secret[1] + _MASK, text)
        return text


_KEYS = _Forms(
    ("://", r"(://[^\s/:@]*:)[^\s/]+(?=@)"),
    ("://", r"(https?://)[\w-]{20,}(?=@)"),
    (
        "author bearer cook",
        r"(?i)(\b(?:authorization: *(?:(?:bearer|basic|token) +)?|bearer +(?=\S{12})|cookie: *))(?!bearer|basic|token)"
        r"[^\s\"'$]+",
    ),
    (
        "sk- sk_ rk- rk_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- xox hf_ npm_ pypi- aiza",
        r"()\b(?:[sr]k[-_](?=[\w-]*\d)|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|npm_(?!config)|pypi-|AIza)[\w-]{16,}",
    ),
    ("akia asia", r"()\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"),
    ("eyj", r"()\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*"),
    ("-begin", r"(-----BEGIN [A-Z ]*PRIVATE KEY-----)[^-]+"),
    ("pass _pwd= secret= token= _key=", rf"((?:PASSWORD|PASSWD|_PASS|_PWD|SECRET|TOKEN|_KEY)=){_LITERAL}"),
)
_ARGUMENTS = _Forms(
    (_IN_SECRET_NAME, rf"""(?i)({_SECRET_NAME}(?:_\w{{1,20}})?(?:=|\\?["']?: *))(?![=:]){_LITERAL}"""),
    (_IN_SECRET_NAME, rf"(?i)((?<!\S)--?[\w-]{{0,30}}?{_SECRET_NAME} +)(?![-<>]){_LITERAL}"),
    ("key g= gnature=", rf"(?i)([?&](?:key|sig|signature|x-amz-signature)=){_LITERAL}"),
    (
        f"dent {_IN_SECRET_NAME}",
        rf"(?i)(\b(?:identified by|password) +(?=')|\b(?:config|configure) set +\S{{0,80}}{_SECRET_NAME} +){_LITERAL}",
    ),
    ("curl", r"""(\bcurl\b[^\n|;]{0,500}? (?:-u|--user)[ =]?["']?[^\s:]*:)[^\s"'$]+"""),
    ("mysql mariadb", rf"(\b(?:mysql\w*|mariadb)\b[^\n|;]{{0,500}}? -p){_LITERAL}"),
    ("sshpass login mongo twine", rf"(\b(?:sshpass|login|mongo\w*|twine)\b[^\n|;]{{0,500}}?(?<= )-p *){_LITERAL}"),
    ("redis-cli", rf"(\bredis-cli\b[^\n|;]{{0,500}}? -a +){_LITERAL}"),
    ("pass token sudo", rf"(\becho +){_LITERAL}(?= *\|[^\n|;]{{0,200}}(?:--password-stdin|--with-token|sudo -S))"),
)


def mask_keys(text: str) -> str:
    """Masks only what is a secret wherever it stands, so that code and error messages stay readable."""
    return _KEYS.masked(text)


@lru_cache(maxsize=1)  # the journal and the ledger ask in turn
def mask_command(command: str) -> str:
    return _ARGUMENTS.masked(mask_keys(command))
