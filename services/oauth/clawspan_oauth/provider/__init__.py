"""Talking to authorization servers. The protocol is the SDK's; the network rules are ours."""
