"""The tables, and the transaction through which they are read and written."""
