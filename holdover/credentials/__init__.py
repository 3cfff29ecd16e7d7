"""Users' OAuth tokens for MCP servers: workers use them, and the web server gets them."""
