"""The job that scores a screening, and the processes that run it."""
