"""The city file's sections on running unattended. Hours and days are counted in the data's time."""

from pydantic import Field, field_validator

from nowcast.city.section import ExistingFile, Section


class Training(Section):
    models: tuple[str, ...] = Field(
        default=("ca-lstm", "convlstm", "gan", "ca-lightgbm", "ensemble"), min_length=1
    )
    schedule: str = "0 3 * * *"
    window_days: int = Field(default=56, ge=3)
    parallel: int = Field(default=1, ge=1)
    review_seconds: int = Field(default=300, ge=5)
    cooldown_hours: int = Field(default=12, ge=1)

    @field_validator("schedule")
    @classmethod
    def _is_cron(cls, schedule: str) -> str:
        from croniter import croniter

        if not croniter.is_valid(schedule):
            raise ValueError(f"{schedule!r} is not a cron expression; use one such as '0 3 * * *'")
        return schedule


class Promotion(Section):
    hours: int = Field(default=24, ge=24, le=168)
    margin: float = Field(default=0.02, ge=0, lt=1)


class Retention(Section):
    forecast_days: int = Field(default=90, ge=9)  # drift reads eight days of scores
    frame_days: int | None = Field(default=None, ge=3)
    versions: int = Field(default=30, ge=5)


class Drift(Section):
    change: float = Field(default=0.18, gt=0, lt=1)
    fall_hours: int = Field(default=2, ge=1, le=24)
    rise_hours: int = Field(default=6, ge=1, le=24)
    error_ratio: float = Field(default=1.5, gt=1)
    calm_hours: int = Field(default=12, ge=1, le=168)


class Events(Section):
    file: ExistingFile | None = None
