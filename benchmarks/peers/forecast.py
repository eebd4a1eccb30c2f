"""`forecast.py PEER TASK.npz ANSWER.npz`, in the peers' environment: each test hour from the hours before."""

import sys
import time

import numpy as np


def chronos(task, first):
    """Zero-shot, each cell alone, with up to two weeks of context."""
    import torch
    from chronos import Chronos2Pipeline

    pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")
    series = torch.from_numpy(task["series"].T.copy())

    def predict(hour):
        context = series[:, None, max(hour - 336, 0) : hour]
        medians, _ = pipeline.predict_quantiles(context, prediction_length=1, quantile_levels=[0.5])
        return torch.stack(medians).ravel().numpy()

    return predict


def mlforecast(task, first, differences=False):
    """LightGBM with L1 loss on recent, daily and weekly lags, the hour and the weekday."""
    import pandas as pd
    from lightgbm import LGBMRegressor
    from mlforecast import MLForecast
    from mlforecast.target_transforms import Differences, LocalStandardScaler

    series = task["series"]
    hour, cell = np.indices(series.shape).reshape(2, -1)
    table = pd.DataFrame({"unique_id": cell, "ds": hour, "y": series.ravel().astype(float)})
    table = table.assign(hour=task["hour"][hour], weekday=task["weekday"][hour])
    model = MLForecast(
        {
            "trees": LGBMRegressor(
                objective="l1", n_estimators=300, learning_rate=0.05, num_leaves=63, verbose=-1
            )
        },
        freq=1,
        lags=[1, 2, 3, 4, 23, 24, 25, *([167, 168, 169] if first >= 336 else [])],
        target_transforms=[*([Differences([1])] if differences else []), LocalStandardScaler()],
    ).fit(table[table.ds < first], static_features=[])

    def predict(hour):
        if hour > first:
            model.update(table[table.ds == hour - 1])
        return model.predict(1, X_df=table[table.ds == hour].drop(columns="y"))["trees"].to_numpy()

    return predict


PEERS = {
    "chronos": chronos,
    "mlforecast": mlforecast,
    "mlforecast-differenced": lambda task, first: mlforecast(task, first, differences=True),
}

if __name__ == "__main__":
    peer, task_file, answer_file = sys.argv[1:]
    task = dict(np.load(task_file))
    hours = range(len(task["series"]) - int(task["test_hours"]), len(task["series"]))
    predict, forecasts, seconds = PEERS[peer](task, hours.start), [], []
    for hour in hours:
        began = time.perf_counter()
        forecasts.append(predict(hour))
        seconds.append(time.perf_counter() - began)
    np.savez(answer_file, forecasts=np.clip(forecasts, 0, None), seconds=min(seconds))
