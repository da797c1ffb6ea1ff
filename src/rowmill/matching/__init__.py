"""Says who each contact is in a reference population, how sure that is, and why."""
