"""Builds transcripts from stored checkpoints and calls, without LangChain or the user's code."""
