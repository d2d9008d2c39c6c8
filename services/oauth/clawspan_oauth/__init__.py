"""The oauth service: every secret at rest."""
