"""From a labelled corpus to a bundle, and to an honest account of what it is worth."""
