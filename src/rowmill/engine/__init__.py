"""The run loop, and how its work is spread and accounted for."""
