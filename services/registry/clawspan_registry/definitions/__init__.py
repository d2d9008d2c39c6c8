"""Server definitions: their schema, the two places that keep them, and their changes."""
