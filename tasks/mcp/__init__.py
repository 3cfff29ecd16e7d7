"""The MCP client: sessions, tool lists, and whether a request that failed may have run."""
