"""What every part shares: batches, rejects, the report, the protocols and the registry."""
