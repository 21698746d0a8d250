"""Checks on whether a model has learnt what its figures suggest."""
