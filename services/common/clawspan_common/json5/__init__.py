"""JSON5, and so JSON with or without comments: reading it, and editing it in place."""
