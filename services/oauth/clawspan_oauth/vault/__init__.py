"""Encryption at rest, for everything secret that the service keeps."""
