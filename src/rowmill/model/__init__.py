"""What every part shares: batches, schemas, rejects, the report, errors and the protocols."""
