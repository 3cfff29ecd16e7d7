"""The API of LangGraph's Agent Server, on Holdover's ledger."""
