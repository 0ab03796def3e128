"""An MCP server whose one tool has a side effect: a line in a file."""

import sys
from pathlib import Path

from mcp.server import MCPServer

server = MCPServer("mail")


@server.tool(structured_output=False)
def send(in_reply_to: str, body: str) -> str:
    """Sends a reply."""
    with Path(sys.argv[1]).open("a") as outbox:
        outbox.write(f"{in_reply_to}\n")
    return f"queued {len(body)} characters"


server.run()
