"""`langgraph.json`, the file of a project that was written for LangGraph's Agent Server."""
