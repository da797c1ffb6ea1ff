"""The log collector: batches wait in a spool, and a worker delivers them through the shuttle pipeline."""
