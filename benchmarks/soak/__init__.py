"""Many jobs through random faults, judged by what the MCP servers logged."""
