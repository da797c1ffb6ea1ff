"""Pages for people. They are rendered here, and all of them work without script."""
