"""Tool calls: found again on every attempt, recorded at each request, never repeated blindly."""
