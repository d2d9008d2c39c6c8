"""The registry: server definitions, their checks and projections, and the hub."""
