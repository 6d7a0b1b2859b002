from tests.harness import ctxd
from tests.store.samples import log, stored


def test_search_needs_no_daemon_and_its_line_numbers_are_those_of_get():
    ref = stored(log("app").encode(), session="s1", tool="bash")
    stored(log("lib").encode(), session="s2")
    hit, advice = ctxd("search", "module_123.c", "compiled", "--session", "s1").stdout.decode().splitlines()
    assert hit == f"{ref}:124: [bash] " + ctxd("get", ref, "--lines", "124").stdout.decode().strip()
    assert f"ctxd get {ref} --lines" in advice
    assert len(ctxd("search", "compiled", "--limit", "3").stdout.splitlines()) == 3 + 1


def test_words_may_look_like_flags():
    ref = stored(b"git commit --no-verify\n")
    assert ctxd("search", "--", "--no-verify").stdout.startswith(f"{ref}:1: ".encode())


def test_no_match_is_a_failure_with_nothing_on_stdout():
    done = ctxd("search", 'nothing "here')
    assert (done.returncode, done.stdout, done.stderr) == (1, b"", b"ctxd: no stored text matches\n")
