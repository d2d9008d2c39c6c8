"""Reads OpenClaw's config file as OpenClaw does."""
