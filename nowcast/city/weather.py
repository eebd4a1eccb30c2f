"""The weather quantities, in the order that arrays hold them, each with its possible range."""

QUANTITIES: dict[str, tuple[float, float]] = {
    "temperature_c": (-90, 60),
    "dew_point_c": (-90, 60),
    "humidity_pct": (0, 105),
    "wind_speed_ms": (0, 120),
    "wind_direction_deg": (0, 360),
    "pressure_hpa": (400, 1100),
    "precipitation_mm": (0, 500),
    "precipitation_type": (0, 3),  # none, rain, freezing or mixed, snow
}
PRECIPITATION_TYPES = {"none": 0, "rain": 1, "freezing": 2, "mixed": 2, "sleet": 2, "snow": 3}
