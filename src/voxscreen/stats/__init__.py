"""Figures, intervals and tests, which training's reports and the service's own record share. They load SciPy."""
