"""`clawspan security audit`: what is looked at, and what counts as a finding."""
