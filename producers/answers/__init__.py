"""Reads answers to questions, and checks them before they are stored."""
