"""Judged trees, their values and their preference pairs."""
