"""From a corpus to a bundle and its report. Never touches `store`."""
