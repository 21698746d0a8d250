"""Machine learning only: from a recording to a result."""
