"""Published log schemas, and the logs that wait on disk to be delivered."""
