"""The registry's side of OAuth: from a definition to the oauth service, which holds the tokens."""
