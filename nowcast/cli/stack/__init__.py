"""The whole stack on one machine, as `nowcast up` runs it."""
