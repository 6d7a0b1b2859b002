import pytest

from ctxd.events import Said, ToolCall
from ctxd.report.hindsight import Hindsight

HITS = "src/cart.py:12:def add_line(cart):\nsrc/tax_rules.py:340:def vat_for_country(code):\n"
EXCERPT = "[ctxd: excerpt of 2 lines]\nsrc/cart.py:12:def add_line(cart):\n[… 2]\n"


def after_an_excerpt(request="Fix it."):
    hindsight = Hindsight()
    hindsight.see_words(request)
    hindsight.see_result(0, HITS, EXCERPT)
    return hindsight


def missed(hindsight, answer):
    answer = Said(text=answer) if isinstance(answer, str) else answer
    return [(miss.fact, miss.output, miss.hidden_by) for miss in hindsight.see_answer([answer], 2)]


def test_a_name_from_a_hidden_line_is_missed_once():
    hindsight = after_an_excerpt()
    assert missed(hindsight, "Look at vat_for_country.") == [("vat_for_country", 0, "excerpt")]
    assert missed(hindsight, "Yes, vat_for_country.") == []


@pytest.mark.parametrize("words", ["add_line was shown", "made_up_name is new", "the code is a plain word"])
def test_what_was_shown_or_invented_or_common_is_not_missed(words):
    assert missed(after_an_excerpt(), words) == []


def test_what_the_user_had_spelled_another_way_could_be_guessed():
    assert missed(after_an_excerpt("Fix the VAT for country codes."), "vat_for_country") == []


def test_what_another_output_shows_is_not_missed():
    hindsight = after_an_excerpt()
    hindsight.see_result(1, "from tax import vat_for_country_code", None)
    assert missed(hindsight, "vat_for_country") == []


def test_a_read_at_a_hidden_hits_line_is_missed():
    read = ToolCall(id="1", command="sed -n '330,360p' src/tax_rules.py")
    assert missed(after_an_excerpt(), read) == [("tax_rules.py:340", 0, "excerpt")]
    assert missed(after_an_excerpt(), ToolCall(id="1", command="sed -n '5,20p' src/cart.py")) == []


def test_a_cut_hides_what_its_stubs_do_not_keep():
    hindsight = Hindsight()
    hindsight.see_result(0, HITS, None)
    hindsight.see_cut(["a stub that names add_line"])
    assert missed(hindsight, "add_line and vat_for_country") == [("vat_for_country", 0, "cut")]
