"""gRPC plumbing. A command that calls servicers in-process never imports grpc itself."""
