"""The SQL and the psycopg2 calls of a descriptor's scripts and code, run in a database sink's session."""
