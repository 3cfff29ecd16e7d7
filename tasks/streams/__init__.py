"""Turns what a graph streams into batches for the ledger."""
