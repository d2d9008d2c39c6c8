"""The web service: everything HTTP, as a gRPC client of the other services."""
