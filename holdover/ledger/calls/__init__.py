"""What the ledger knows of tool calls."""
