"""What programs rely on. A release may add to tests/fixtures/public-surface.txt, and may never change a line of it."""

import ast
import dataclasses
import inspect
import json
import re

import msgspec

import ctxd
from ctxd.adapters.tools import ctxd_get, ctxd_search
from ctxd.agents import INSTALLABLE
from ctxd.cli.dispatch import COMMANDS, parser_for
from ctxd.config import Config, ModelRule, TierRule
from ctxd.config_sources import flatten
from ctxd.mcp.tools import TOOLS
from tests import harness
from tests.harness import FIXTURES, ROOT, jsonl
from tests.samples import frames_of, link_in, log_of


def python_names():
    for tool in (ctxd_get, ctxd_search):
        yield f"python {tool.__name__}"
        yield from arguments(tool.__name__, inspect.signature(tool).parameters.values())
    for name in ctxd.__all__:
        public = getattr(ctxd, name)
        yield f"python {name}"
        yield from (
            f"python {name} is a {base.__name__}" for base in public.__mro__[1:] if base.__name__ in ctxd.__all__
        )
        if dataclasses.is_dataclass(public):
            yield from (f"python {name}.{field.name}" for field in dataclasses.fields(public))
            continue
        for member, value in vars(public).items():
            if member.startswith("_") and (member != "__init__" or issubclass(public, Exception)):
                continue
            yield f"python {name}.{member}" + (" async" if inspect.iscoroutinefunction(value) else "")
            parameters = list(inspect.signature(value).parameters.values())[1:] if callable(value) else []
            yield from arguments(f"{name}.{member}", parameters)


def arguments(function, parameters):
    for place, parameter in enumerate(parameters):
        where = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else place
        need = "required" if parameter.default is parameter.empty else "optional"
        yield f"python {function}({parameter.name}) {where} {need}"


def adapters():
    """From their source, since importing the frameworks takes many seconds."""
    for file in (ROOT / "ctxd" / "adapters").glob("*.py"):
        module = ast.parse(file.read_text()).body
        listed = [node.value for node in module if ast.unparse(node).startswith("__all__ =")]
        for node in module:
            if listed and getattr(node, "name", None) in ast.literal_eval(listed[0]):
                yield f"adapter {file.stem}.{node.name}"
                yield from (f"adapter {file.stem}.{node.name}({each})" for each in declared_arguments(node))


def declared_arguments(node):
    """Of a function, a constructor, or the fields of a dataclass."""
    if isinstance(node, ast.FunctionDef):
        yield from (each.arg for each in node.args.args if each.arg != "self")
        yield from (f"{each.arg}=" for each in node.args.kwonlyargs)
        return
    for member in node.body:
        if isinstance(member, ast.AnnAssign):
            yield f"{member.target.id}="
        elif getattr(member, "name", None) == "__init__":
            yield from declared_arguments(member)


def commands():
    for name in COMMANDS:
        yield f"command {name}"
        usage = parser_for(name).format_usage()
        yield from (f"command {name} {flag}" for flag in re.findall(r"--[a-z-]+", usage))
    yield from (f"agent {name}" for name in INSTALLABLE)
    yield from (f"mcp {name}({key})" for name, tool in TOOLS.items() for key in tool["inputSchema"]["properties"])


def config_keys():
    defaults = Config(tools={"*": TierRule()}, commands={"*": TierRule()}, models={"*": ModelRule()})
    yield from (f"config {key} = {json.dumps(value)}" for key, value in flatten(msgspec.to_builtins(defaults)).items())


def fields(value, path):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from fields(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from fields(inner, f"{path}[]")
    else:
        yield path


def frames(daemon):
    hello = {"type": "ctxd.hello", "session": "s", "model": "m", "window": 9000, "signals": True, "heartbeat": False}
    hello["cwd"] = "/src/shop"
    overflow = {
        "type": "error",
        "message": "prompt is too long: 9001 tokens > 9000 maximum",
        "code": "x",
        "status": 400,
    }
    events = [
        {"type": "prompt", "content": "the request"},
        {"type": "assistant_text", "content": "the last words"},
        {"type": "usage", "input_tokens": 6700, "output_tokens": 49},
        {"type": "tool.result", "name": "bash", "id": "1", "command": "make", "exit_code": 2, "content": log_of()},
        {"type": "compacted"},
        {"type": "usage", "input_tokens": 8900, "output_tokens": 0},
        overflow,
        overflow,
    ]
    replies = frames_of(daemon.exchange(jsonl(hello, *events)))
    link = link_in(next(reply["content"] for reply in replies if reply["type"] == "tool.result"))
    requests = [
        {"type": "ctxd.ping"},
        {"type": "ctxd.status", "limit": 5},
        {"type": "ctxd.handoff", "session": "s", "agent": None},
        {"type": "ctxd.sessions", "all": True},
        {"type": "ctxd.choose", "cwd": "/src/shop"},
        {"type": "ctxd.get", "ref": link.name, "session": "s"},
        {"type": "ctxd.get", "ref": "0" * 20},
        {"type": "ctxd.handoff", "session": "nobody"},
        {"type": "ctxd.handoff"},
        {"type": "ctxd.other"},
    ]
    turns = [{"role": role, "content": "word " * 500} for role in ("user", "assistant") * 4]
    history = {"type": "ctxd.hello", "session": "h", "window": 4000, "history": True}
    unknown, refusal = {"messages": [{"role": "wizard"}]}, {"type": "error", "message": "no", "status": 400}
    replies += frames_of(daemon.exchange(jsonl(history, {"messages": turns[:-1]}, refusal, unknown)))
    for reply in replies + frames_of(daemon.exchange(jsonl(*requests))):
        if reply.get("type", "").startswith("ctxd."):
            kind = " ".join(reply[key] for key in ("type", "signal", "reason", "code") if key in reply)
            yield from fields(reply, f"frame {kind} ")
    metrics = harness.ctxd("status", "--prometheus").stdout.decode()
    yield from (f"metric {name}" for name in re.findall(r"# TYPE (.*)", metrics))


def test_nothing_public_has_gone_and_nothing_is_public_by_accident(daemon):
    surface = {*python_names(), *adapters(), *commands(), *config_keys(), *frames(daemon)}
    pinned = set((FIXTURES / "public-surface.txt").read_text().splitlines())
    assert pinned - surface == set(), "programs rely on these"
    assert surface - pinned == set(), "pin these, or make them private"
