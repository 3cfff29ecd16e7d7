"""Reads jobs from arguments and files, and checks them before they are stored."""
