"""Reports on the saved servers: status, doctor and probe."""
