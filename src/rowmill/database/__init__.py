"""The server's tables, their migrations, and the folder that holds its bytes."""
