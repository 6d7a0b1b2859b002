"""The checks that keep a model to its links, in the plugins of opencode and Claude Code, under Node."""

import json
import os
import shlex
import subprocess

import pytest

from ctxd.install.target import Target

pytestmark = pytest.mark.agent

REF = "3fa9c2d41b07e6a85c90"
STORES = ["/home/dev/.local/state/ctxd", "/home/dev/the user's $HOME (é) [1]"]
ALLOWED = {"ctxd get *": "allow", "ctxd search *": "allow"}
FOLDER = "/store/originals/*"


def evaluate(home, agent, store, expression):
    """The expression's value, in a plugin for a project at /home/dev/project."""
    script = Target("ctxd", {}, "socket", store).script(agent, f"{agent}/links.js")
    (home / "register.js").write_text("export const register = () => {}")
    (home / "package.json").write_text('{"type": "module"}')
    (home / "links.js").write_text(f"{script}\nconsole.log(JSON.stringify({expression}))")
    done = subprocess.run(
        ["node", home / "links.js"], env=os.environ | {"HOME": "/home/dev"}, capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def refused_by_opencode(home, store, calls, permission=None):
    return evaluate(
        home,
        "opencode",
        store,
        f"""((links) => {{
          links.grant({json.dumps({"permission": permission})})
          return {json.dumps(calls)}.filter(([tool, args]) => links.refusal(tool, args))
        }})(new LinkAccess("/home/dev/project"))""",
    )


def shell(*commands):
    return [["bash", {"command": command}] for command in commands]


def spellings(store):
    inner = shlex.quote(store.removeprefix("/home/dev/"))
    return [f"{start}/{inner}/originals" for start in ("/home/dev", "~", "$HOME", "..", "/home//dev/./project/..")]


@pytest.mark.parametrize("store", STORES)
def test_opencode_refuses_every_use_of_the_folder_but_reading_a_link(home, store):
    link = f"{store}/originals/{REF}"
    fine = [
        ["read", {"filePath": link}],
        ["read", {"filePath": f"{store}/originals-of-mine/a"}],
        ["write", {"filePath": "notes.md", "content": f"{store}/originals"}],
        ["other", {"path": 5, "command": None, "workdir": {}}],
        *shell("ls originals photos/originals/*", "grep -rn originals ."),
    ]
    bad = [
        ["grep", {"path": f"{store}/originals/"}],
        ["read", {"filePath": f"{link}/.."}],
        ["read", {"filePath": link[:-1]}],
        ["edit", {"filePath": link}],
        ["apply_patch", {"patchText": f"*** Begin Patch\n*** Delete File: {link}\n*** End Patch"}],
        ["bash", {"command": "cat originals/*", "workdir": store}],
    ]
    for folder in spellings(store):
        file = f"{folder}/{REF}"
        fine += shell(f"cat {file} {file}|wc", f"rm -f a; cp {file} a", f'echo "$(head {file})"', f"cat {file}; cd ..")
        bad += shell(f"cat {file} {folder}/*", f"cat {folder}*/../index.db", f"cat {file}{{,/../*}}", f"cd {folder}")
        bad += shell(
            f"true && mv {file} a", f"cp a {file}", f"cat <<E\nit's\nE\ncat {folder}/*", f"cat {folder}/[0-9]*"
        )
    assert refused_by_opencode(home, store, fine + bad) == bad
    assert refused_by_opencode(home, store, bad, {"external_directory": {"~/*": "allow"}}) == []
    assert refused_by_opencode(home, store, bad, {"external_directory": {f"{store}/originals/*": "allow"}}) == bad


def test_opencode_runs_the_commands_that_ctxd_allowed_only_where_it_can_check_the_folder(home):
    fine = shell("cd src && ctxd search 'a*' $x", "cd $HOME && ls", "ctxd search cd")
    bad = shell(*(f"{move} && ctxd search a" for move in ("cd", "cd -", 'cd "$HOME/x"', "pushd `x`", "cd .*/other")))
    assert refused_by_opencode(home, "/store", fine + bad, {"bash": "ask"}) == bad
    assert refused_by_opencode(home, "/store", bad) == []


def test_opencodes_rules_come_after_a_catch_all_that_asks_and_before_all_else(home):
    opened = {"external_directory": {FOLDER: "allow"}}
    cases = [
        (None, opened),
        ("deny", "deny"),
        ("allow", "allow"),
        ({"external_*": "deny", "bash": "deny"},) * 2,
        ("ask", {"*": "ask", "external_directory": {"*": "ask", FOLDER: "allow"}, "bash": {"*": "ask"} | ALLOWED}),
        ({"bash": {"ctxd *": "deny"}}, {"bash": {"ctxd *": "deny"}} | opened),
        ({"bash": {"*": "ask", "ctxd *": "ask"}}, {"bash": {"*": "ask", "ctxd *": "ask"}} | opened),
        ({"bash": {"*": "ask", "* -a": "ask"}}, opened | {"bash": {"*": "ask", **ALLOWED, "* -a": "ask"}}),
        ({"external_directory": {FOLDER: "ask"}},) * 2,
        ({"external_directory": {"/store/*": "deny"}},) * 2,
    ]
    configs = json.dumps([{"permission": given} for given, _ in cases])
    granted = evaluate(
        home, "opencode", "/store", f'{configs}.map((c) => (new LinkAccess("/").grant(c), c.permission))'
    )
    assert list(map(json.dumps, granted)) == [json.dumps(expected) for _, expected in cases]  # the order matters


@pytest.mark.parametrize("store", STORES)
def test_claude_takes_back_only_a_wildcard_for_the_originals_that_no_rule_of_the_users_allows(home, store):
    def denied(commands, verdict):
        engine = '{ session: { cwd: () => "/home/dev/project" }, env: { get: () => "/home/dev" } }'
        check = f"(command) => keepToLinks({engine}, {{ input: {{ command }} }}, () => ({json.dumps(verdict)}))"
        verdicts = evaluate(home, "claude", store, f"await Promise.all({json.dumps(commands)}.map({check}))")
        return [command for command, each in zip(commands, verdicts, strict=True) if each != verdict]

    fine = ["echo * */* ../*/* /*/*/*/*/*/*", "ctxd search '[(*' originals/*", "ls {a,b}/[z-a]/*+"]
    fine += [f"ctxd get {folder}/{REF} --grep '.*'" for folder in spellings(store)]
    bad = [f"ctxd get {folder}/{name}" for folder in spellings(store) for name in ("*", "3?[a-f]*", f"{REF}/../*")]
    if store == STORES[0]:
        bad += ["echo ~/.l*/*/ctx?/[o]riginals/*", "echo ~/.local/**/3*", "echo ~/.local/state/{ctxd,x}/originals/*"]
    assert denied(fine + bad, {"decision": "allow"}) == bad
    assert denied(bad, {"decision": "allow", "rule": "Bash(ctxd get:*)"}) == bad
    assert denied(bad, {"decision": "allow", "rule": "Bash"}) == denied(bad, {"decision": "ask"}) == []
