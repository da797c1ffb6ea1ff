"""How a run is described: YAML documents, options, and the registry of parts."""
