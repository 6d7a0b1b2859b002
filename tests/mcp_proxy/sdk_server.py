"""A server written with the official SDK, which speaks every revision of the protocol."""

import gc
import os
from typing import Annotated

gc.disable()  # a third of the SDK's import would go in collections

from mcp.server import MCPServer  # noqa: E402
from pydantic import BaseModel, Field  # noqa: E402

server = MCPServer("builder")


class Build(BaseModel):
    log: str
    digest: Annotated[str, Field(pattern="^[a\n]+$")]
    exit_code: int


@server.tool()
def build(log: str) -> Build:
    return Build(log=log, digest="aaaaaaaa\n" * 200, exit_code=2)


@server.tool()
def echo(text: str) -> str:
    return text


server.run()
os._exit(0)
