"""The descriptors that `//NAME#id` names, the standards' column lists, and the logic behind their procs."""
