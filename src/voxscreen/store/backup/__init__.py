"""Backups. One is an installation in small: an SQLite database whatever the source was, a vault, and a manifest."""
