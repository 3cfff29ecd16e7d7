"""Event loops, and work that the attempts on a loop share."""
