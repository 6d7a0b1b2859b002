import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxd.matching import passages, query, ranking
from ctxd.transcript.form import Entry


def ranked(question, *said):
    entries = [Entry(heading, text, turn=at, line=3 * at) for at, (heading, text) in enumerate(said, 1)]
    return ranking.rank(query.parse(question), list(passages.of_entries(entries)))


@pytest.mark.parametrize(
    ("asked", "written"),
    [
        ("retry", "it retried twice"),
        ("migration", "we migrated"),
        ("stopping", "STOPPED"),
        ("choose", "you chose B"),
        ("decision", "we decided"),
        ("timeouts", "connectTimeout"),
        ("max_retries", "maxRetries = 3"),
        ('"not found"', "file not\nfound"),
        ("连接", "数据库连接超时"),
    ],
)
def test_a_word_matches_its_other_forms(asked, written):
    assert [match.is_complete for match in ranked(asked, ("model", written))] == [True]


@pytest.mark.parametrize(
    ("asked", "written"), [("17", "line 170"), ("a_1.c", "a_2.c"), ("rules", "ruler"), ("io", "ratio")]
)
def test_a_word_does_not_match_another(asked, written):
    assert not any(match.coverage > 0.5 for match in ranked(asked, ("model", written)))


@pytest.mark.parametrize(
    ("question", "turn"),
    [("Which port did the user want?", 3), ("What is the latest port?", 4), ("Which command opens the port?", 2)],
)
def test_a_question_may_say_who_or_when(question, turn):
    said = [("model", "port 1"), ("call of Bash", "command: open port 2"), ("user", "port 3"), ("model", "port 4")]
    assert ranked(question, *said)[0].passage.entry.turn == turn


def test_a_question_in_an_unspaced_script_matches_in_part():
    assert (
        ranked("为什么数据库连接会失败？", ("model", "天气很好"), ("model", "数据库连接超时了"))[0].passage.entry.turn
        == 2
    )


@given(st.lists(st.sampled_from(["word ", "\n", "\n\n", "  ", ". ", "x" * 300, "文" * 200]), max_size=40).map("".join))
def test_passages_hold_all_of_a_text_and_know_their_lines(text):
    found = list(passages.of_text(Entry("model", text), 1))
    assert "".join("".join(each.text.split()) for each in found) == "".join(text.split())
    for each in found:
        assert len(each.text) <= passages.MAX_CHARS and each.text.split("\n")[0] in text.split("\n")[each.line - 1]
