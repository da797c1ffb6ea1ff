"""Where bytes live, other than on the local disk."""
