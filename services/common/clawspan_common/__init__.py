"""Plumbing that the services and the CLI share."""

VERSION = "0.2.1"
