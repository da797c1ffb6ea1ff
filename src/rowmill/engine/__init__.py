"""The engine: it plans a run, spreads the work, delivers the batches and accounts for every record."""
