"""Map layers, building types and explanations."""
