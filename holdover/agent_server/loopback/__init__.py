"""How `get_client()` with no address reaches the API, inside the same process."""
