"""`peek`: what an unknown input holds, and how to load it."""
