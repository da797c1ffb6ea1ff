"""PostgreSQL: `postgresql://USER@HOST/DATABASE`, through psycopg."""
