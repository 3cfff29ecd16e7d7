"""What it takes for any LangGraph graph to keep the promises unchanged."""
