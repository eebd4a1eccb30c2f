"""What the service publishes: forecasts, files and metrics."""
