"""Receiving logs: reading, verifying and writing them."""
