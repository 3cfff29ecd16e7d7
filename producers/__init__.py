"""Submits jobs and answers, and reads their state: the clients, commands, API and inbox."""
