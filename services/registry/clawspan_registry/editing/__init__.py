"""Changes to the saved definitions: checking them, and seeing them through."""
