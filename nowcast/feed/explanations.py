"""What a server keeps between explanations, so that the next cell costs only its own SHAP values."""

from nowcast.evaluation.explain import CellExplanation, HourExplainer, hours_before
from nowcast.feed.archive import Archive, ArchivedFrames
from nowcast.feed.recent import Recent
from nowcast.frames.derive import Frames
from nowcast.frames.grids import Forecast
from nowcast.lifecycle.kept import load_version
from nowcast.models.model import Model


class Explanations:
    """For one thread at a time."""

    def __init__(self, frames: Frames, archive: Archive) -> None:
        self._frames, self._recent = frames, Recent(ArchivedFrames(frames, archive))
        self._issuer = "", ""
        self._model: Model | str = ""
        self._explainer: HourExplainer | None = None

    def of(self, forecast: Forecast, row: int, col: int) -> CellExplanation:
        """`forecast` was issued on the hour."""
        version, name = forecast.model_version, forecast.model  # all baselines share one version
        if (version, name) != self._issuer:
            self._model = load_version(self._frames, version) if version.isdigit() else name
            self._issuer, self._explainer = (version, name), None
        history = self._recent.before(hours_before(self._frames, forecast.hour).stop)
        if not (self._explainer and self._explainer.history is history):
            self._explainer = HourExplainer(self._frames, self._model, history)
        return self._explainer.cell(row, col)
