"""Carrying on after a crash."""
