"""HTTP: routes, authentication and uploads. Never imports torch, av or `models`."""
