"""Keys, browser sessions and users' OAuth tokens."""
