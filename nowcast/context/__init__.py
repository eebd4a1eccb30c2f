"""The city's map as per-cell layers, and the types of its buildings."""
