"""Gives originals back to whoever follows a link: a command, an MCP client or a framework's model."""
