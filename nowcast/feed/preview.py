"""While no worker runs, the map shows what one would publish."""

from dataclasses import replace
from typing import TYPE_CHECKING

from nowcast.feed.reader import Reader
from nowcast.lifecycle.ledger import Ledger
from nowcast.models.protocol import MAX_HORIZON

if TYPE_CHECKING:
    from nowcast.feed.rolling import RollingForecast


class Preview:
    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self._rolling: RollingForecast | None = None

    def refresh(self, now: float) -> None:
        """Forecast again if the frames or the champion have changed."""
        frames, closed = self.reader.frames, self.reader.closed()
        heartbeat = Ledger(frames.store.files).heartbeat()
        if not closed or (heartbeat and heartbeat.is_alive(now)):
            self._rolling = None
            self.reader.forecasts.show(None)
            return
        from nowcast.feed.rolling import RollingForecast  # with the models, which take a while

        # Put back only at the end, so that a failure on the way starts afresh.
        rolling, self._rolling = self._rolling or RollingForecast(frames), None
        recent, models = rolling.recent, rolling.models
        before, champion = recent.history, models.champion
        history = recent.before(closed.stop)
        models.follow(shadow=False)
        if history is not before or models.champion is not champion:
            forecast = rolling.issue(history, MAX_HORIZON)
            self.reader.forecasts.show(replace(forecast, flags=(*forecast.flags, "preview")))
        self._rolling = rolling
