"""Everything that is kept: the SQL tables and their state changes, and the encrypted vault."""
