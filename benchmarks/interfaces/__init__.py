"""Wall time of every command and public Python entry."""
