"""What a model may run unasked reaches only its own project's texts, and the links that it was given."""

import json
import os
import shutil
import sys
import time
from contextlib import closing

import pytest

from ctxd.config import StoreSettings
from ctxd.errors import MissingOriginal
from ctxd.refs import ref_of
from ctxd.store import Scope, Store, maintenance
from tests.cuts.loop import Loop, OnSocket
from tests.harness import ctxd, jsonl
from tests.store.samples import link, log, run_sql

TEXT = log("app") + "DATABASE_URL=postgres://app:made-up@db/shop\n"
REF = ref_of(TEXT.encode())
RESULT = {"type": "tool_result", "tool": "bash", "content": TEXT}
PRINT = sys.executable, "-c", f"print({TEXT!r}, end='')"


@pytest.fixture(autouse=True)
def folders(home):
    for name in ("shop/.git", "shop/api", "blog"):
        (home / name).mkdir(parents=True)


def reaches(folder):
    """Whether a search finds the text from this folder, and whether a prefix opens it."""
    found = [ctxd(*command, cwd=folder).stdout for command in (("search", "DATABASE_URL"), ("get", REF[:4]))]
    return [b"made-up" in each for each in found]


def stays_in_the_shop(home):
    return (reaches(home / "shop/api"), reaches(home / "blog")) == ([True, True], [False, False])


def by_hello(daemon, shop):
    with daemon.connect(session="s", cwd=shop) as agent:
        agent.tier(TEXT)


def by_unnamed_result(daemon, shop):
    daemon.exchange(jsonl(RESULT | {"cwd": shop}))


def by_sub_agent_elsewhere(daemon, shop):
    with daemon.connect(session="s", cwd=shop) as agent:
        agent.send(type="prompt", content="Deploy.")
        agent.tier(TEXT, agent="helper", cwd=f"{shop}/../blog")


def by_run(daemon, shop):
    ctxd("run", "--", *PRINT, cwd=shop)


def by_run_with_no_daemon(daemon, shop):
    daemon.kill()
    by_run(daemon, shop)


def by_pipe(daemon, shop):
    ctxd("pipe", input=jsonl(RESULT), cwd=shop)


@pytest.mark.parametrize(
    "store_it", [by_hello, by_unnamed_result, by_sub_agent_elsewhere, by_run, by_run_with_no_daemon, by_pipe]
)
def test_a_text_is_found_only_in_its_project(daemon, home, store_it):
    store_it(daemon, str(home / "shop"))
    assert stays_in_the_shop(home)


def test_a_link_and_a_sessions_name_work_from_anywhere(daemon, home):
    by_hello(daemon, str(home / "shop"))
    for command in ("get", REF), ("get", daemon.store / "originals" / REF), ("search", "--session", "s", "made-up"):
        assert b"made-up" in ctxd(*command, cwd=home / "blog").stdout
    assert reaches(home / "blog") == [False, False]


def test_a_text_of_no_known_project_is_found_from_any(daemon, home):
    daemon.exchange(jsonl(RESULT))
    assert reaches(home / "blog") == [True, True]


def test_a_text_that_two_projects_printed_is_in_both_and_no_third(daemon, home):
    for name in ("shop", "blog"):
        by_unnamed_result(daemon, str(home / name))
    assert [reaches(home / name)[0] for name in ("shop", "blog", ".")] == [True, True, False]


def test_the_mcp_tools_stay_in_their_project(daemon, home):
    by_hello(daemon, str(home / "shop"))
    asked = ("ctxd_search", {"query": "DATABASE_URL"}), ("ctxd_get", {"ref": REF[:4]})
    calls = [{"id": name, "method": "tools/call", "params": {"name": name, "arguments": it}} for name, it in asked]
    answers = [ctxd("mcp", input=jsonl(*calls), cwd=home / name).stdout.count(b"made-up") for name in ("shop", "blog")]
    assert answers == [2, 0]


def test_a_prefix_on_the_socket_stays_in_its_session_or_project(daemon, home):
    def opens(ref, **hello):
        lines = jsonl({"type": "ctxd.hello", **hello}, {"type": "ctxd.get", "ref": ref})
        return json.loads(daemon.exchange(lines)).get("text") == TEXT

    by_hello(daemon, shop := str(home / "shop"))
    assert opens(REF[:4], session="s") and opens(REF[:4], cwd=shop) and opens(REF, session="other")
    assert not (opens(REF[:4]) or opens(REF[:4], cwd=str(home / "blog")) or opens(REF[:4], session="other", cwd=shop))


def test_projects_stay_apart_when_the_index_is_lost(daemon, home):
    by_run_with_no_daemon(daemon, home / "shop")
    for file in daemon.store.glob("*.db*"):
        file.unlink()
    assert stays_in_the_shop(home)
    assert ctxd("fsck").returncode == 0 and stays_in_the_shop(home)


def test_the_texts_of_an_older_store_go_to_their_sessions_projects_and_get_the_longer_life(daemon, home):
    with daemon.connect(session="s", cwd=str(home / "shop")) as agent:
        agent.tier(TEXT)
        agent.usage(1000)
    daemon.kill()
    shutil.rmtree(daemon.store / "projects")
    for statement in (
        "DROP TABLE forgotten",
        "DELETE FROM migrated",
        "UPDATE limits SET value = 14 WHERE name = 'max_age_days'",
        "PRAGMA user_version = 2",
    ):
        run_sql(daemon.store / "index.db", statement)
    assert stays_in_the_shop(home)
    assert run_sql(daemon.store / "index.db", "SELECT value FROM limits WHERE name = 'max_age_days'") == [(90,)]


def test_a_text_fetched_from_the_remote_belongs_to_the_project_that_fetched_it(start_daemon, home):
    (home / "bucket").mkdir()
    settings = f'[store]\nremote = "file://{home}/bucket"'
    first, _ = start_daemon(settings, name="first"), start_daemon(settings)
    with first.connect() as agent:
        path = link(agent.tier(TEXT))
    assert ctxd("sync", *first.flags).returncode == 0
    assert ctxd("get", path.name, cwd=home / "shop").stdout.decode() == TEXT
    assert stays_in_the_shop(home)


def test_a_clash_of_prefixes_does_not_name_another_projects_ref(store, home):
    twin = next(data for n in range(10**7) if ref_of(data := b"%d" % n)[:4] == REF[:4])
    for session, data in ("shop", TEXT.encode()), ("blog", twin):
        store.projects.note_folder(session, str(home / session))
        store.put(data, session=session)
    assert store.read(REF[:4], Scope(folder=str(home / "blog"))) == twin


def test_the_error_for_a_wildcard_lists_no_refs():
    done = ctxd("get", "a" * 20, REF)
    assert done.returncode == 2 and REF.encode() not in done.stderr


def test_a_conversation_is_told_the_same_of_anothers_text_as_of_none(store):
    def refusal(name):
        with pytest.raises(MissingOriginal) as error:
            store.read(name, Scope(session="bob"))
        return str(error.value)

    store.put(b"his own", session="bob")
    names = REF, REF[:4], store.path(REF)
    before = list(map(refusal, names))
    store.put(TEXT.encode(), session="alice")
    assert list(map(refusal, names)) == before
    assert "cannot be restored" in before[0] and "ask the user" in before[0]


def test_the_lists_lose_what_is_no_longer_stored(store, home):
    store.projects.note_folder("s", str(home / "shop"))
    kept, gone = store.put(b"kept", session="s"), store.put(b"gone", session="s")
    os.remove(store.path(gone))
    maintenance.reconcile(store)
    assert list(store.projects.read().values()) == [{kept}]


def test_a_name_that_is_used_in_two_projects_does_not_join_them(daemon, home):
    ctxd("run", "--session", "build", "--", sys.executable, "-c", f"print({log('blog')!r})", cwd=home / "blog")
    ctxd("pipe", "--session", "build", input=jsonl(RESULT), cwd=home / "shop")
    assert stays_in_the_shop(home)


def test_a_branch_repeats_the_cut_that_fits_it_and_holds_only_earlier_links(daemon):
    loop = Loop(OnSocket(daemon), 20_000, session="trunk")
    loop.read_until_cut()
    with closing(Store(StoreSettings(dir=str(daemon.store)))) as store:
        shared, moment = store.put(b"shared", session="trunk"), time.time()
        later = store.put(b"later", session="trunk")
        store.branch("branch", "trunk", links_until=moment)
        assert store.read(shared, Scope(session="branch")) == b"shared"
        with pytest.raises(MissingOriginal):
            store.read(later, Scope(session="branch"))
    assert OnSocket(daemon).fit("branch", 20_000, loop.body) == (loop.sent, [])
