"""Every regular expression must work on the oldest Python that ctxd supports, and on Debian 12's."""

import ast
import re

import pytest

from tests.harness import ROOT

_TOKEN = re.compile(
    r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|(?P<open>\((?:\?>)?)|(?P<close>\))(?P<possessive>(?:[*+?]|\{[\d,]+\})\+)?"
)


def unsafe_repeats(pattern):
    """Where each group opens that is repeated possessively and is not atomic."""
    opened = []
    for token in _TOKEN.finditer(pattern):
        if token["open"]:
            opened.append(token)
        elif token["close"] and opened and (group := opened.pop())[0] == "(" and token["possessive"]:
            yield group.start()


def texts_in(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.JoinedStr):
            yield "".join(part.value if isinstance(part, ast.Constant) else "(x)" for part in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
            yield node.value if isinstance(node.value, str) else node.value.decode("latin-1")


@pytest.mark.parametrize(("pattern", "starts"), [(r"a(?:b[)]|\()*+", [1]), (r"(?>a(b){2}+)*+", [4]), (r"(a)*b++", [])])
def test_the_check_finds_such_a_group(pattern, starts):
    assert list(unsafe_repeats(pattern)) == starts


def test_a_group_that_is_repeated_possessively_is_atomic():
    """Before 3.11.5, such a repeat keeps what its failed last round had matched. Write `(?>...)*+`."""
    texts = ((file.name, text) for file in (ROOT / "ctxd").rglob("*.py") for text in texts_in(file))
    assert [(name, text) for name, text in texts if list(unsafe_repeats(text))] == []
