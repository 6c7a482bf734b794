"""Compiled arithmetic on plain arrays."""
