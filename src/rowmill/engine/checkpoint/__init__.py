"""Checkpoints, from which `--resume` carries on after a crash."""
