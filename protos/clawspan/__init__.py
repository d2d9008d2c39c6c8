"""The gRPC contracts of clawspan."""
