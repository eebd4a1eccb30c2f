"""Reading and checking signalling and weather, from files and from message bytes."""
