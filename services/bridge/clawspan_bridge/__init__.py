"""The bridge: Gateway connections, the event log, conversations and approvals."""
