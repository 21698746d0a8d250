"""Turns queued screenings into results. The models run in a child process, which can be killed."""
