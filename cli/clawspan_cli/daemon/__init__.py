"""The per-user daemon that hosts the services on one machine."""
