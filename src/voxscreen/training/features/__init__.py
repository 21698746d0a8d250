"""Computes each speaker's features once, and keeps them on disk."""
