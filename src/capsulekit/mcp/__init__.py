"""`capsule mcp`: the verbs as MCP tools."""
