"""Applies the saved definitions to Gateways."""
