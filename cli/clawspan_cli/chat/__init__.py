"""What `clawspan chat` and `clawspan approvals` share."""
