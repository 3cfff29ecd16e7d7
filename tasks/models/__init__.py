"""Calls of language models, whichever node makes them."""
