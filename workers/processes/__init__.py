"""`holdover worker --processes N`: several workers under one supervisor."""
