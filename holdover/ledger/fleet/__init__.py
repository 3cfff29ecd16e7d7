"""The workers, and their signs of life."""
