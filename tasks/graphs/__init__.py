"""Steers LangGraph, so that any graph keeps Holdover's promises without being changed."""
