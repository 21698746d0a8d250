"""Whose voices a corpus holds: in each recording by the step that serving uses, and then across the recordings."""
