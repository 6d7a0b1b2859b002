import json
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxd.install import json_lists
from ctxd.install.edits import JsonItems, TomlValues

HOOK = {"hooks": [{"command": "'/a b/ctxd' hook // é"}]}
ITEMS = JsonItems("", "", [(("hooks", "Stop"), HOOK), (("allow",), "x"), (("allow",), "y")], comments=True)
TRUST = TomlValues("", "", [(("hooks", "state", '/a "b"/hooks.json:stop:0:0', "trusted_hash"), "ours")])

values = st.recursive(
    st.none() | st.integers() | st.text('a"\\/*{[,é', max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab/", max_size=2), inner, max_size=3),
    max_leaves=5,
)
lists = st.lists(values, max_size=2)
documents = st.fixed_dictionaries(
    {}, optional={"a": values, "hooks": st.fixed_dictionaries({}, optional={"Stop": lists, "b": lists}), "allow": lists}
)
gaps = st.sampled_from(["", " ", "\n", "\r\n\t", "\n     ", " // a, ] }\n", "/* [ , */"])


@st.composite
def saved(draw):
    """A document, and its text with any spacing and comments between its tokens."""

    def tokens(value):
        if not isinstance(value, dict | list):
            return [json.dumps(value)]
        is_list = isinstance(value, list)
        members = map(tokens, value) if is_list else ([json.dumps(k), ":", *tokens(v)] for k, v in value.items())
        inside = [token for member in members for token in (",", *member)][1:]
        return ["[", *inside, "]"] if is_list else ["{", *inside, "}"]

    document = draw(documents)
    return document, "".join(draw(gaps) + token for token in tokens(document)) + draw(gaps)


def is_subsequence(short, long):
    characters = iter(long)
    return all(character in characters for character in short)


@given(saved())
def test_json_items_only_insert_and_come_out_again(case):
    document, text = case
    added = ITEMS.add(text)
    hooks = document.get("hooks", {})
    assert json_lists.parse(added, comments=True) == document | {
        "hooks": hooks | {"Stop": [*hooks.get("Stop", []), HOOK]},
        "allow": [*document.get("allow", []), "x", "y"],
    }
    assert is_subsequence(text, added)
    assert ITEMS.add(added) == added
    removed = ITEMS.remove(added, text)
    assert json_lists.parse(removed, comments=True) == document
    assert "".join(removed.split()) == "".join(text.split())


def test_json_items_follow_the_files_own_layout():
    text = '{\r\n\t"allow": [\r\n\t\t"mine" // why\r\n\t]\r\n}\r\n'
    added = JsonItems("", "", [(("allow",), "x")], comments=True).add(text)
    assert added == '{\r\n\t"allow": [\r\n\t\t"mine", // why\r\n\t\t"x"\r\n\t]\r\n}\r\n'


def test_an_item_that_the_user_had_or_put_after_ours_stays():
    before = '{"allow": ["y"]}'
    since = ITEMS.add(before).replace('"x"', '"x", "new"')
    assert json.loads(ITEMS.remove(since, before)) == {"allow": ["y", "new"]}


@pytest.mark.parametrize("text", ["", "a = 1", "a = 1\r\n", '# note\n[hooks.state."other"]\ntrusted_hash = "theirs"\n'])
def test_a_toml_value_goes_in_and_out(text):
    added = TRUST.add(text)
    assert added.startswith(text) and TRUST.add(added) == added
    assert tomllib.loads(added)["hooks"]["state"]['/a "b"/hooks.json:stop:0:0'] == {"trusted_hash": "ours"}
    assert TRUST.remove(added, text).strip() == text.strip()


def test_a_toml_table_that_exists_keeps_its_other_keys():
    text = "[hooks.state.'/a \"b\"/hooks.json:stop:0:0']\nenabled = false\ntrusted_hash = 'old'\n[next]\nb = 2\n"
    added = TRUST.add(text)
    assert added.count("trusted_hash") == 1 and '"ours"' in added
    assert TRUST.remove(added, text) == text.replace("trusted_hash = 'old'\n", "")


def test_an_inline_toml_table_is_refused():
    with pytest.raises(ValueError, match="inline table"):
        TRUST.add("hooks = { state = {} }\n")
