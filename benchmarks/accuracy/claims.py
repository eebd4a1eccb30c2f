"""The papers' own comparisons, with their settings, on the data that we have."""

from collections.abc import Iterator

import numpy as np

from benchmarks.accuracy.sets import real_history
from benchmarks.figure import Figure, at_least, at_most
from nowcast.evaluation.backtest import Backtest, Plan, backtest
from nowcast.hours import DAY_HOURS
from nowcast.models.convergence import convergence
from nowcast.models.levels import significant_lags
from nowcast.models.scores import Scores

_SEEDS = 5  # on one test day, a seed moves the error as much as the choice of model does
_UNSEEDED = ("recent-mean", "ca-lightgbm:paper")  # nothing in them is random


def ca_lstm() -> Iterator[Figure]:
    """On the paper's dates: six days to train on and one to test."""
    history = real_history("milan/first-week")
    steps = significant_lags(history.values[:-DAY_HOURS].reshape(-1, history.values[0].size))
    yield Figure("CA+LSTM: steps chosen by autocorrelation", steps, "steps", 4, steps == 4)

    def by_seed(name: str) -> dict[str, np.ndarray]:
        names = [name] if name in _UNSEEDED else [f"{name}:seed={seed}" for seed in range(_SEEDS)]
        runs = [backtest(one, history, DAY_HOURS).scores for one in names]
        return {"MAE": np.array([run.mae for run in runs]), "RMSE": np.array([run.rmse for run in runs])}

    proposed = by_seed("ca-lstm:paper")
    for unit, errors in proposed.items():
        yield Figure("CA+LSTM: ca-lstm:paper", errors.mean(), unit)
        yield Figure("CA+LSTM: ca-lstm:paper, deviation over seeds", errors.std(ddof=1), unit)
    variants = [f"ca-lstm:paper:{option}" for option in ("radius=1", "radius=3", "neighbourhood=moore")]
    for name in (*_UNSEEDED, "lstm:paper", "ca-mlp:paper", "ca-cnn:paper", *variants):
        for unit, errors in by_seed(name).items():
            yield at_least(f"CA+LSTM: {name} is worse", errors.mean(), unit, proposed[unit].mean())


def convlstm() -> Iterator[Figure]:
    """Eight folds, each of eight days to train on and a whole day forecast from its midnight."""
    history = real_history("milan/month")
    plan = Plan(DAY_HOURS, folds=8, train_hours=8 * DAY_HOURS, horizons=DAY_HOURS, every=DAY_HOURS)

    def whole_days(name: str) -> Scores:
        test, scores = Backtest(name, history, plan), Scores()
        for hour, said in test.run():
            if len(said.value) == DAY_HOURS:
                scores += Scores.of(history.values[hour - history.start :][:DAY_HOURS], said.value)
        return scores

    proposed = whole_days("convlstm:paper")
    yield Figure("ConvLSTM: convlstm:paper, a day ahead", proposed.mae, "MAE")
    yield at_least("ConvLSTM: convlstm:paper, a day ahead, R2", proposed.r2, "R2", 0.97)
    for name in ("arma:paper", "lstm:paper:updates=300", "seasonal"):
        yield at_least(f"ConvLSTM: {name} is worse", whole_days(name).mae, "MAE", proposed.mae)


def gan() -> Iterator[Figure]:
    """Ten seeds on the central 3 x 3 cells."""
    for name in ("milan/month", "seoul/population"):
        curves = convergence(real_history(name))
        settled = {variant: curve[:, -10:].mean() for variant, curve in curves.items()}
        measures = {
            ("RMSE over the last ten epochs", "RMSE"): settled,
            ("epochs to within 10% of that", "epochs"): {
                variant: np.argmax(curve.mean(axis=0) <= 1.1 * settled[variant]) + 1
                for variant, curve in curves.items()
            },
            ("deviation over the last 20 epochs", "RMSE"): {
                variant: curve[:, -20:].std() for variant, curve in curves.items()
            },
        }
        for (label, unit), figures in measures.items():
            yield at_most(f"GAN, {name}: {label}", figures["conditional"], unit, figures["noise only"])


CLAIMS = {"claims:ca-lstm": ca_lstm, "claims:convlstm": convlstm, "claims:gan": gan}
