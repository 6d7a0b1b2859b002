"""`ctxd mcp`: a stdio MCP server that offers the store, alone or wrapped around another server."""
