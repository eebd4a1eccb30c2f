"""Judging models on hours that they have not seen."""
