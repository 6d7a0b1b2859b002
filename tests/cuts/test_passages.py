"""What a large file keeps when there is no room for all of it."""

import pytest

from ctxd.cuts.passages import Topic, on_topic


def function(name, indent=""):
    body = "".join(f"{indent}    step_{n} = log_step({n})\n" for n in range(20))
    return f"{indent}def {name}(cart):\n{body}\n"


FILE = "".join(function(f"rule_{n}") for n in range(30))


def test_the_passages_that_hold_the_names_are_quoted_under_their_line_numbers():
    kept = on_topic(FILE, Topic({b"rule_20", b"rule_3", b"rule_4"}), 5000)
    lines = FILE.split("\n")
    assert kept.split("\n") == ["[lines 67-110]", *lines[66:110], "[lines 441-462]", *lines[440:462]]


def test_a_name_that_is_everywhere_picks_nothing():
    assert on_topic(FILE, Topic({b"log_step"}), 5000) == ""


def test_passages_stay_within_their_room_and_the_densest_comes_first():
    kept = on_topic(
        FILE.replace("def rule_9(cart", "def rule_9(tax_rate"), Topic({b"rule_2", b"rule_9", b"tax_rate"}), 900
    )
    assert "rule_9" in kept and "rule_2" not in kept and len(kept) <= 900


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_method_names_its_class_and_a_numbered_read_keeps_its_own_numbers(ending):
    classes = "".join(
        f"class {c}:\n" + "".join(function(f"{c}_{n}", "    ") for n in range(9)) for c in ("Cart", "Tax")
    )
    text = "".join(f"{n:6}→{line}{ending}" for n, line in enumerate(classes.splitlines(), 500))
    mark, first, *rest = on_topic(text, Topic({b"Tax_6"}), 3000).splitlines()
    assert mark == f"[lines {first.split('→')[0].strip()}-{rest[-1].split('→')[0].strip()}, within class Tax:]"
    assert "def Tax_6(cart):" in "\n".join([first, *rest])
    assert "within" not in on_topic(text, Topic({b"Tax_6"}), 3000, None)


@pytest.mark.parametrize(("first_line", "mark"), [(101, "[lines 167-188]"), (None, "[lines 67-88 of this output]")])
def test_line_numbers_are_the_files_or_say_that_they_are_not(first_line, mark):
    assert on_topic(FILE, Topic({b"rule_3"}), 5000, first_line).split("\n")[0] == mark


@pytest.mark.parametrize("name", ["test_gift_card_expires", "GiftCards", "applyGiftCard"])
def test_a_name_that_spells_two_words_of_the_latest_request_picks_its_passage(name):
    topic, text = Topic(), FILE.replace("rule_7(", f"{name}(").replace("rule_20(", "sales_taxes(")
    for request in ("Look at the sales taxes.", "Now see why gift cards break.", "Yes."):
        topic.hear_request(request)
    assert [line for line in on_topic(text, topic, 5000).split("\n") if line.startswith("def")] == [
        f"def {name}(cart):"
    ]


def test_a_diff_keeps_none():
    assert on_topic(f"--- a/x.py\n+++ b/x.py\n@@ -1 +1 @@\n{FILE}", Topic({b"rule_3"}), 5000) == ""
