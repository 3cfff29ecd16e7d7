"""Benchmarks that run from a checkout: python -m benchmarks.NAME --help"""
