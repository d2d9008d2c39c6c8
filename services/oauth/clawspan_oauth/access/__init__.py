"""The tokens that callers present to the services."""
