"""The pages of the Control UI, and the actions behind their buttons."""
