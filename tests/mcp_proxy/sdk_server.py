"""A server written with the official SDK, which speaks every revision of the protocol."""

from typing import Annotated

from mcp.server import MCPServer
from pydantic import BaseModel, Field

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
