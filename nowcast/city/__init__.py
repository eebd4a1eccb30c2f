"""What a city is: its file, grid, sites and calendar."""
