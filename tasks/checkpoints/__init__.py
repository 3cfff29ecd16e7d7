"""LangGraph's checkpoints, kept in the ledger behind the lease's fence."""
