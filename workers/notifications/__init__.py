"""Tells people of questions, through Apprise."""
