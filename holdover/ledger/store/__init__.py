"""LangGraph's long-term store: its items, and what finds them."""
