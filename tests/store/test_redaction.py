import json
import shlex
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxd.errors import CtxdError
from ctxd.store.redaction import Redaction
from ctxd.text import clip

KEY = "sk-made-up-7f3a9c1e55d04b28a6c0e91d"
PEM_LINES = ["MIIEvQIBADANBgkqhkiG9w0BAQEFAASC/made+up/one", "BKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj/made+up/two"]
PEM = "\n".join(["-----BEGIN PRIVATE KEY-----", *PEM_LINES, "-----END PRIVATE KEY-----"])


def redacted(text, data):
    changed = Redaction(text).of_bytes(data.encode())
    return changed and changed.decode()


def in_json(text, **options):
    return json.dumps(text, **options)[1:-1]


@pytest.mark.parametrize("secret", [KEY, 'p"a\\s/s wörd\t密码😀1', PEM])
@pytest.mark.parametrize(
    "spelled",
    [
        str,
        in_json,
        lambda text: in_json(text, ensure_ascii=False).replace("/", "\\/"),
        lambda text: in_json(in_json(text)),
        lambda text: quote(text, safe=""),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\n    17\t"),
    ],
)
def test_a_text_goes_however_it_is_spelled(secret, spelled):
    assert redacted(secret, f"a {spelled(secret)} b {spelled(secret)}") == "a [forgotten] b [forgotten]"


def test_a_text_goes_from_a_label_that_has_collapsed_its_spaces():
    assert redacted("open  sesame\t42", "login 'open sesame 42'") == "login '[forgotten]'"


@pytest.mark.parametrize(
    ("data", "left"),
    [
        (clip(f"use {KEY} {'x' * 99}", 42), "use [forgotten] [...] " + "x" * 11),
        (f"one […85 bytes…]{KEY[9:]} two", "one […85 bytes…][forgotten] two"),
        (f"one …{KEY[5:25]}… two", "one …[forgotten]… two"),
        (f"curl -u {KEY[:20]}", "curl -u [forgotten]"),
        (f"\x1b[31m{KEY[:7]}\x1b[m{KEY[7:]} found", "[forgotten] found"),
    ],
)
def test_a_clipped_or_coloured_copy_goes_too(data, left):
    assert redacted(KEY, data) == left


def test_one_line_of_a_private_key_goes_but_another_key_stays():
    assert redacted(PEM, f"key.pem:3:{PEM_LINES[1]}\n") == "key.pem:3:[forgotten]\n"
    assert redacted(PEM, PEM.replace("made+up", "another")) is None


def test_a_text_that_only_begins_alike_stays():
    assert redacted(KEY, f"the new key is {KEY[:20]}000 ... and {shlex.quote(KEY[:-1])} is none") is None


@given(st.text(min_size=6).filter(lambda text: len(text.strip()) >= 6), st.booleans())
def test_json_stays_json_and_no_string_holds_the_text(secret, ascii):
    value = json.dumps({"n": 1, "k": [f"<{secret}>"]}, ensure_ascii=ascii).encode()
    decoded = json.loads(Redaction(secret).of_value(value))
    assert decoded["n"] == 1 and secret.strip() not in decoded["k"][0]


@pytest.mark.parametrize("text", ["", " key \n", "x" * 20_000, "forgotten"])
def test_a_text_that_cannot_be_looked_for_is_refused(text):
    with pytest.raises(CtxdError, match="the text"):
        Redaction(text)
