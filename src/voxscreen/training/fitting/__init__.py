"""Fits the network and the heads of each fold, and chooses its thresholds."""
