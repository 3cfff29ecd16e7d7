"""The SQL of the Agent Server's API: assistants, threads, runs and crons."""
