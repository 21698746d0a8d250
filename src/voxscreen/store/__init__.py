"""What the service keeps: SQL tables and the vault."""
