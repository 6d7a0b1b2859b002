"""An MCP server that a test steers: a message's `say` is written out as it is, and its `exit` ends the server."""

import json
import sys

with open(sys.argv[1], "wb", buffering=0) as heard:
    for line in sys.stdin.buffer:
        heard.write(line)
        orders = json.loads(line) if line.startswith(b'{"') else {}
        sys.stdout.buffer.write(orders.get("say", "").encode())
        sys.stdout.buffer.flush()
        if "exit" in orders:
            sys.exit(orders["exit"])
