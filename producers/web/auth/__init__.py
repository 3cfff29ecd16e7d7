"""Finds out who makes a request, logs browsers in, and takes users' OAuth consent."""
