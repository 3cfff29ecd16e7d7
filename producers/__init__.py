"""Puts work and answers in, and looks at what became of them."""
