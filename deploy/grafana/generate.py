"""Writes the dashboards in dashboards/. Change them here, then run `python deploy/grafana/generate.py`."""

import json
import re
from pathlib import Path

from grafana_foundation_sdk.builders import common as common_builders
from grafana_foundation_sdk.builders import dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common
from grafana_foundation_sdk.models import dashboard as kinds

FOLDER = Path(__file__).with_name("dashboards")
SOURCE = common.DataSourceRef(type_val="prometheus", uid="${source}")


def in_city(expression: str) -> str:
    """Limit every selector to the chosen city."""
    return re.sub(
        r"\b(up|nowcast_\w+|process_\w+)\b(?:\{([^}]*)\})?",
        lambda match: f'{match[1]}{{city="$city"{f", {match[2]}" if match[2] else ""}}}',
        expression,
    )


def query(expression: str, number: int = 0) -> prometheus.Dataquery:
    return prometheus.Dataquery().expr(in_city(expression)).ref_id(chr(ord("A") + number))


def figure(
    title: str, unit: str, description: str, expression: str, red_from: float | None = None
) -> stat.Panel:
    steps = [kinds.Threshold(color="text" if red_from is None else "green")]
    steps += [] if red_from is None else [kinds.Threshold(value=red_from, color="red")]
    thresholds = dashboard.ThresholdsConfig().mode(kinds.ThresholdsMode.ABSOLUTE).steps(steps)
    panel = stat.Panel().title(title).description(description).unit(unit).datasource(SOURCE).span(4).height(4)
    last = common_builders.ReduceDataOptions().calcs(["last"])
    return panel.thresholds(thresholds).reduce_options(last).with_target(query(expression).instant())


def chart(title: str, unit: str, description: str, lines: dict[str, str]) -> timeseries.Panel:
    """`lines` maps a legend to its query."""
    panel = timeseries.Panel().title(title).description(description).unit(unit).datasource(SOURCE)
    legend = common_builders.VizLegendOptions().show_legend(True).placement(common.LegendPlacement.BOTTOM)
    panel.span(8).height(8).axis_soft_min(0).legend(legend)
    for number, (name, expression) in enumerate(lines.items()):
        panel.with_target(query(expression, number).legend_format(name).range())
    return panel


def per_second(counter: str, by: str = "") -> str:
    return f"sum {f'by ({by}) ' if by else ''}(rate({counter}[$__rate_interval]))"


def p95(histogram: str, window: str) -> str:
    return f"histogram_quantile(0.95, sum by (le) (rate({histogram}_bucket[{window}])))"


def feed_panels() -> list[stat.Panel | timeseries.Panel]:
    return [
        figure(
            "Forecast age",
            "s",
            "Since the last forecast was published.",
            "time() - nowcast_forecast_published_timestamp_seconds",
            5400,
        ),
        figure(
            "Newest frame",
            "dateTimeAsIso",
            "The start of the last closed hour.",
            "1000 * nowcast_frame_hour_timestamp_seconds",
        ),
        figure(
            "Newest weather",
            "dateTimeAsIso",
            "The last report.",
            "1000 * (nowcast_weather_timestamp_seconds > 0)",
        ),
        figure("Services down", "none", "Not answering Prometheus.", 'sum(1 - up{job=~"nowcast-.+"})', 1),
        figure("Sites out", "none", "Usually busy, and silent in the last frame.", "nowcast_outage_sites", 1),
        figure("Crowds", "none", "Crowding episodes now.", "sum(nowcast_crowd_episodes)", 1),
        chart(
            "Throughput",
            "cps",
            "Signalling records.",
            {
                "counted": per_second("nowcast_records_total"),
                "too late": per_second("nowcast_records_late_total"),
            },
        ),
        chart(
            "Rejects",
            "cps",
            "The dead-letters topic points at their messages.",
            {"{{reason}}": per_second("nowcast_records_rejected_total", "reason")},
        ),
        chart(
            "Lag",
            "short",
            "Messages that are waiting in Kafka.",
            {"{{job}}": "sum by (job) (nowcast_consumer_lag_messages)"},
        ),
        chart(
            "Watermark delay",
            "s",
            "How far each partition's records are behind the wall clock.",
            {"partition {{partition}}": "time() - (nowcast_watermark_timestamp_seconds > 0)"},
        ),
        chart(
            "Frame completeness",
            "percentunit",
            "The share of the partitions that the newest frame has in full.",
            {"complete": "nowcast_frame_completeness_ratio"},
        ),
        chart(
            "Published per hour",
            "short",
            "Over the last three hours.",
            {
                name: f"3600 * sum(rate(nowcast_{counter}_total[3h]))"
                for name, counter in {
                    "frames": "frames",
                    "revisions": "frame_revisions",
                    "forecasts": "forecasts",
                }.items()
            },
        ),
        chart(
            "Forecast latency",
            "s",
            "From a frame closing to its forecast, over six hours.",
            {"p95": p95("nowcast_forecast_latency_seconds", "6h")},
        ),
        chart(
            "Web requests",
            "reqps",
            "To the API and the map.",
            {"{{status}}": per_second("nowcast_http_requests_total", "status")},
        ),
        chart(
            "Memory",
            "bytes",
            "Resident.",
            {"{{job}}": 'sum by (job) (process_resident_memory_bytes{job=~"nowcast-.+"})'},
        ),
    ]


def model_panels() -> list[stat.Panel | timeseries.Panel]:
    return [
        figure("Champion", "none", "The version that is served; 0 is a baseline.", "nowcast_model_version"),
        figure("Challenger", "none", "The version in the shadow; 0 is none.", "nowcast_challenger_version"),
        figure("Pinned", "bool_yes_no", "A person chose the champion.", "nowcast_model_pinned"),
        figure(
            "Champion refused",
            "bool_yes_no",
            "It is corrupt, or for another grid.",
            "nowcast_model_refused",
            1,
        ),
        figure(
            "Registry down", "bool_yes_no", "The worker cannot reach MLflow.", "1 - nowcast_registry_up", 1
        ),
        figure(
            "Untrained data",
            "s",
            "Frames newer than the newest model's.",
            "nowcast_forecast_hour_timestamp_seconds - nowcast_model_trained_timestamp_seconds",
            8 * 86400,
        ),
        chart(
            "Next-hour error",
            "short",
            "MAE on the last frame, in the feed's unit.",
            {
                "champion": 'nowcast_forecast_mae{horizon="1"}',
                "{{baseline}}": "nowcast_baseline_mae",
                "challenger": "nowcast_challenger_mae",
                "in validation": "nowcast_validation_mae",
            },
        ),
        chart(
            "Error by horizon",
            "short",
            "MAE on the last frame.",
            {"{{horizon}} h ahead": "nowcast_forecast_mae"},
        ),
        chart(
            "Skill",
            "percentunit",
            "The share of persistence's error that is removed, over 24 frames.",
            {"skill": "nowcast_forecast_skill_ratio"},
        ),
        chart(
            "Interval coverage",
            "percentunit",
            "Cells whose truth was within their bounds, over 24 frames.",
            {"covered": "nowcast_forecast_coverage_ratio"},
        ),
        chart(
            "Drift scores",
            "short",
            "Of the worst area; 1 is the threshold.",
            {"{{signal}}": "nowcast_drift_score"},
        ),
        chart("Drifting areas", "none", "Zones or districts.", {"{{signal}}": "nowcast_drift_areas"}),
        chart(
            "Versions",
            "none",
            "A step in the champion's line is a swap.",
            {"champion": "nowcast_model_version", "challenger": "nowcast_challenger_version"},
        ),
        chart(
            "Forecast flags",
            "none",
            "1 while forecasts carry the flag.",
            {"{{flag}}": "nowcast_forecast_flag"},
        ),
        chart(
            "Per day",
            "none",
            "Over the last 24 hours.",
            {
                "drift episodes": "increase(nowcast_drift_episodes_total[1d])",
                "model swaps": "increase(nowcast_model_swaps_total[1d])",
            },
        ),
    ]


def render(name: str, title: str, panels: list[stat.Panel | timeseries.Panel]) -> str:
    cities = (
        dashboard.QueryVariable("city").datasource(SOURCE).query("label_values(nowcast_service_ready, city)")
    )
    board = dashboard.Dashboard(f"nowcast: {title}").uid(f"nowcast-{name}").tags(["nowcast"])
    board.time("now-24h", "now").refresh("30s").tooltip(kinds.DashboardCursorSync.CROSSHAIR)
    board.with_variable(dashboard.DatasourceVariable("source").type("prometheus"))
    board.with_variable(cities.refresh(kinds.VariableRefresh.ON_TIME_RANGE_CHANGED))
    for number, panel in enumerate(panels, 1):
        board.with_panel(panel.id(number))
    return json.dumps(board.build(), cls=JSONEncoder, indent=1, sort_keys=True) + "\n"


def dashboards() -> dict[str, str]:
    """Each file's name and text."""
    return {
        "feed.json": render("feed", "the feed", feed_panels()),
        "models.json": render("models", "model quality", model_panels()),
    }


if __name__ == "__main__":
    for file_name, text in dashboards().items():
        (FOLDER / file_name).write_text(text, encoding="utf-8")
