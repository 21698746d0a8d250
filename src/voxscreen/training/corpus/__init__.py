"""Reads corpora as they were downloaded, and finds what is wrong with them. Loads no model."""
