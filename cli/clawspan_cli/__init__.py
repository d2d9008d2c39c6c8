"""The `clawspan` command."""
