"""Contact lists on the server: their uploads, their states, the population, and the nightly files."""
