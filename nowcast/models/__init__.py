"""The forecasters: one protocol, one table of names, one module per family."""
