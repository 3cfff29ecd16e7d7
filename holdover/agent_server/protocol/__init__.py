"""`/threads/T/commands` and `/threads/T/stream/events`, as far as `@langchain/react` needs them.

It only translates to runs and from their streams. Nothing but `routes/commands.py` imports it.
"""
