"""The client of an OpenClaw Gateway: finding it, signing in, and staying connected."""
