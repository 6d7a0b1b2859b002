"""`ctxd mcp` as the official SDK's client sees it. That client checks each result against its tool's schema."""

import json
import os
import re
import sys
from pathlib import Path

import pytest

from ctxd.mcp import protocol
from ctxd.refs import ref_of
from ctxd.retrieval.retriever import PAGE_BYTES
from tests.client.mocks import CAUSE, build_log
from tests.harness import CTXD, TOOLS, ctxd, eventually

pytestmark = [pytest.mark.anyio, pytest.mark.xdist_group("mcp")]

LOG = build_log()
REF = ref_of(LOG.encode())
SDK_SERVER = ["--", sys.executable, Path(__file__).with_name("sdk_server.py")]
MODES = pytest.mark.parametrize("mode", ["legacy", "auto"])


def proxy(*args, mode="auto"):
    from mcp import Client, StdioServerParameters

    return Client(StdioServerParameters(command=CTXD, args=["mcp", *map(str, args)], env=dict(os.environ)), mode=mode)


async def texts(client, tool, **arguments):
    return [block.text for block in (await client.call_tool(tool, arguments)).content]


async def names(client):
    return [tool.name for tool in (await client.list_tools()).tools]


def store(daemon, text):
    with daemon.connect() as conn:
        assert conn.tier(text) != text
    return ref_of(text.encode())


def test_it_knows_the_revisions_that_the_sdk_does():
    from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS

    assert protocol.HANDSHAKE_REVISIONS == HANDSHAKE_PROTOCOL_VERSIONS
    assert protocol.STATELESS_REVISION in MODERN_PROTOCOL_VERSIONS


@MODES
async def test_a_wrapped_server_is_tiered_within_its_schema_with_no_daemon(mode):
    async with proxy(*SDK_SERVER, mode=mode) as client:
        assert (client.protocol_version == protocol.STATELESS_REVISION) == (mode == "auto")
        assert await names(client) == ["build", "echo", "ctxd_get", "ctxd_search"]
        result = await client.call_tool("build", {"log": LOG})
        built = result.structured_content
        assert CAUSE in built["log"] and len(built["log"]) < len(LOG) / 2 > len(result.content[0].text)
        assert (built["digest"], built["exit_code"]) == ("aaaaaaaa\n" * 200, 2)
        assert await texts(client, "ctxd_get", ref=REF) == [LOG]


@MODES
async def test_a_rule_may_name_the_server(start_daemon, mode):
    start_daemon('[tools.builder]\ntier = "L0"')
    async with proxy(*SDK_SERVER, mode=mode) as client:
        assert await texts(client, "echo", text=LOG) == [LOG]


@MODES
async def test_alone_it_reads_and_searches_the_running_daemons_store(start_daemon, home, mode):
    store(start_daemon(store=home / "elsewhere"), LOG)
    async with proxy(mode=mode) as client:
        assert await names(client) == ["ctxd_get", "ctxd_search"]
        assert await texts(client, "ctxd_get", ref=REF[:8], lines="301:301", grep=None, pointer="") == [CAUSE + "\n"]
        assert "module_299" in (await texts(client, "ctxd_get", ref=REF, grep="quota", context="1"))[0]
        assert f"{REF}:301: " in (await texts(client, "ctxd_search", query="ledger.db quota"))[0]


async def test_following_the_pages_gives_the_whole_and_counts_as_fetched_back(daemon):
    original = build_log(5000)
    ref, pages, lines = store(daemon, original), [], None
    async with proxy() as client:
        while len(answer := await texts(client, "ctxd_get", ref=ref, lines=lines)) == 2:
            pages.append(answer[0])
            lines = re.search(r"--lines (\d+:\d+)", answer[1])[1]
    assert "".join(pages + answer) == original and max(map(len, pages)) <= PAGE_BYTES

    def fetched():
        return json.loads(ctxd("status", "--json").stdout)["savings"]["fetched_bytes"]

    eventually(lambda: fetched() >= len(original))


async def test_a_bad_call_is_a_tool_error_that_names_the_cause(daemon):
    store(daemon, LOG)
    async with proxy() as client:
        for arguments, cause in [
            ({}, "ref"),
            ({"ref": "0" * 20}, "useless"),
            ({"ref": str(daemon.log_file)}, "useless"),
            ({"ref": REF, "line": 3}, "line"),
            ({"ref": REF, "lines": "9:1"}, "range"),
            ({"ref": REF, "grep": "("}, "regular expression"),
        ]:
            result = await client.call_tool("ctxd_get", arguments)
            assert result.is_error and cause in result.content[0].text


@pytest.mark.npm
async def test_the_reference_file_server(daemon, home):
    server = TOOLS / "mcp/node_modules/.bin/mcp-server-filesystem"
    assert server.exists(), "run .ci/install-mcp"
    project = home / "project"
    project.mkdir()
    (project / "main.py").write_text(source := "print('a line of code')\n" * 1000)
    (project / "build.log").write_text(log := build_log(5000))
    for number in range(600):
        (project / f"fixture_{number}.json").touch()
    async with proxy("--", server, project) as client:
        assert (await names(client))[-2:] == ["ctxd_get", "ctxd_search"]
        assert await texts(client, "read_text_file", path=str(project / "main.py")) == [source]
        result = await client.call_tool("read_text_file", {"path": str(project / "build.log")})
        assert CAUSE in (summary := result.content[0].text) and len(summary) < 6144
        assert result.structured_content == {"content": summary}
        assert await texts(client, "ctxd_get", ref=ref_of(log.encode()), lines="2501") == [CAUSE + "\n"]
        assert "ctxd get" in (await texts(client, "list_directory", path=str(project)))[0]
        assert (await client.call_tool("read_text_file", {"path": str(project / "absent")})).is_error
    assert "mcp__secure-filesystem-server__list_directory" in [entry["tool"] for entry in daemon.logged("tiered")]
