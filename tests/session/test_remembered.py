import sys

from ctxd.session.remembered import MAX_ANSWERS, remembered


def counting():
    asked = []

    @remembered
    def length(text):
        asked.append(len(text))
        return len(text) or None

    return length, asked


def test_an_equal_text_is_read_once_even_if_the_answer_is_none():
    length, asked = counting()
    assert [length(text) for text in ("abc", "", "ABC".lower(), "")] == [3, None, 3, None]
    assert asked == [3, 0]


def test_texts_with_the_same_bytes_in_memory_are_told_apart():
    length, _ = counting()
    assert (length("ab"), length("\u6261")) == (2, 1)


def test_no_text_is_held():
    length, _ = counting()
    text = str(list(range(100)))
    holders = sys.getrefcount(text)
    length(text)
    assert sys.getrefcount(text) == holders


def test_the_oldest_answer_makes_way():
    length, asked = counting()
    for number in [*range(MAX_ANSWERS + 1), MAX_ANSWERS, 0]:
        length(str(number))
    assert len(asked) == MAX_ANSWERS + 2
