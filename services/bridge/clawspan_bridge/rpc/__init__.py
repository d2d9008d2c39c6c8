"""The bridge as typed gRPC services."""
