"""Tells a city where its people will be in the next hour."""
