"""For authors of FastMCP servers."""
