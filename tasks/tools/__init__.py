"""The LangChain tools whose calls are recorded, and the code that makes those calls."""
