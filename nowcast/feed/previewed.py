"""The published forecasts, with room for one that is only shown."""

import uuid
from collections.abc import Iterator
from heapq import merge

from nowcast.frames.forecast_store import ForecastStore, Issue
from nowcast.frames.grids import Forecast


class PreviewedForecasts(ForecastStore):
    """The preview stays in memory. In the store, a worker would take it for published, and score it."""

    _preview: tuple[Forecast, str] | None = None  # with its stamp

    def show(self, preview: Forecast | None) -> None:
        self._preview = (preview, uuid.uuid4().hex) if preview else None

    def read(self, hour: int, minutes: int = 0) -> Forecast | None:
        shown = self._shown().get((hour, minutes))
        return shown[0] if shown else super().read(hour, minutes)

    def issue_times(self) -> Iterator[Issue]:
        return merge(self._shown(), super().issue_times(), reverse=True)

    def stamps(self, hours: range) -> dict[Issue, str]:
        shown = {issue: stamp for issue, (_, stamp) in self._shown().items() if issue[0] in hours}
        return super().stamps(hours) | shown

    def _shown(self) -> dict[Issue, tuple[Forecast, str]]:
        preview = self._preview
        return {(preview[0].hour, preview[0].minutes): preview} if preview else {}
