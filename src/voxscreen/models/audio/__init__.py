"""From bytes to samples, and what can be said of them before anybody is told apart."""
