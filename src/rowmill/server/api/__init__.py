"""The matching API, as Aidentified's client speaks it."""
