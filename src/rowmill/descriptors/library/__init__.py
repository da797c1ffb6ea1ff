"""What the Python in a descriptor can call, under the names that DaCHS gives it."""
