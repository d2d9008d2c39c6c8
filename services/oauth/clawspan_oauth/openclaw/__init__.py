"""OpenClaw's own credentials. We read its files, and change its database only through its CLI."""
