"""Plumbing that the services and the CLI share."""

VERSION = "0.1.0"
