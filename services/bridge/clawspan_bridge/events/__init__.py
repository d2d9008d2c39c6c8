"""The event log: from a Gateway, through the store, to each client."""
