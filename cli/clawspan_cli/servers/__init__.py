"""What the commands on saved servers share: their calls, flags and reports."""
