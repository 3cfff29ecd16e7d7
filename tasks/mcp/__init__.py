"""The MCP client: sessions, tool lists, and what each way of failing says about a request."""
