"""Runs the command line as `python -m voxscreen`."""

from voxscreen.cli import main

if __name__ == "__main__":
    main()
