"""What a job did, read from what is stored anyway. It needs no LangChain and no user's code."""
