"""One self-contained HTML page on a city's models and its people."""
