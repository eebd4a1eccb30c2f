# Prometheus alert rules. Each has an entry in docs/runbook.md and a test in alerts.test.yml.
# They expect the labels job="nowcast-<service>" and city="<name>" on every target.
groups:
  - name: nowcast-services
    rules:
      - alert: NowcastServiceDown
        # Aggregators may be found by DNS, and then a dead one leaves no target behind.
        expr: |
          up{job=~"nowcast-.+"} == 0
          or label_replace(
            group by (city) (up{job=~"nowcast-.+"}) unless group by (city) (up{job="nowcast-aggregator"}),
            "job", "nowcast-aggregator", "", ""
          )
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} does not answer."
          runbook: docs/runbook.md#nowcastservicedown

      - alert: NowcastServiceNotReady
        expr: nowcast_service_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} runs, but cannot do its job."
          runbook: docs/runbook.md#nowcastservicenotready

      - alert: NowcastServiceRestarting
        expr: changes(process_start_time_seconds{job=~"nowcast-.+"}[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} keeps restarting."
          runbook: docs/runbook.md#nowcastservicerestarting

      - alert: NowcastFallingBehind
        # A backlog that shrinks needs nobody, and neither does a minute's worth of a fast feed.
        expr: |
          sum by (city, job) (min_over_time(nowcast_consumer_lag_messages[5m])) > 1000
          and sum by (city, job) (deriv(nowcast_consumer_lag_messages[15m])) >= 0
          unless sum by (city, job) (nowcast_consumer_lag_messages)
            < 60 * sum by (city, job) (rate(nowcast_messages_total[5m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} reads more slowly than messages arrive."
          runbook: docs/runbook.md#nowcastfallingbehind

  - name: nowcast-feed
    rules:
      - alert: NowcastFeedSilent
        expr: sum by (city) (rate(nowcast_records_total[5m])) == 0
        for: 75m # an hourly feed is silent for most of each hour
        labels: {severity: critical}
        annotations:
          summary: No signalling has been counted for over 75 minutes.
          runbook: docs/runbook.md#nowcastfeedsilent

      - alert: NowcastRecordsRejected
        expr: |
          sum by (city) (increase(nowcast_records_rejected_total[90m]))
          > 0.05 * sum by (city) (increase(nowcast_records_total[90m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than one record is rejected for every 20 counted.
          runbook: docs/runbook.md#nowcastrecordsrejected

      - alert: NowcastRecordsLate
        expr: |
          sum by (city) (increase(nowcast_records_late_total[90m]))
          > 0.05 * sum by (city) (increase(nowcast_records_total[90m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than one record comes too late for every 20 counted.
          runbook: docs/runbook.md#nowcastrecordslate

      - alert: NowcastDevicesMisplaced
        expr: sum by (city) (increase(nowcast_misplaced_devices_total[90m])) > 0
        labels: {severity: critical}
        annotations:
          summary: The same devices arrive on several partitions.
          runbook: docs/runbook.md#nowcastdevicesmisplaced

      - alert: NowcastFramesIncomplete
        expr: nowcast_frame_completeness_ratio < 1
        for: 70m # two frames
        labels: {severity: warning}
        annotations:
          summary: Frames have only {{ $value | humanizePercentage }} of their partitions.
          runbook: docs/runbook.md#nowcastframesincomplete

      - alert: NowcastSiteOutage
        expr: nowcast_outage_sites > 0
        for: 70m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} sites that are usually busy are silent."
          runbook: docs/runbook.md#nowcastsiteoutage

      - alert: NowcastWeatherStale
        expr: nowcast_frame_hour_timestamp_seconds - (nowcast_weather_timestamp_seconds > 0) > 6 * 3600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The newest weather is over six hours older than the newest frame.
          runbook: docs/runbook.md#nowcastweatherstale

  - name: nowcast-forecasts
    rules:
      - alert: NowcastForecastStale
        # A worker that has never published counts from its start.
        expr: |
          time() - (
            nowcast_forecast_published_timestamp_seconds > 0 or process_start_time_seconds{job="nowcast-worker"}
          ) > 90 * 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No forecast has been published for over 90 minutes.
          runbook: docs/runbook.md#nowcastforecaststale

      - alert: NowcastForecastsAboutThePast
        # Not while a backlog is being worked off, nor when nothing is published at all.
        expr: |
          time() - (nowcast_forecast_hour_timestamp_seconds > 0) > 2 * 3600
          and time() - nowcast_forecast_published_timestamp_seconds < 65 * 60
          unless delta(nowcast_forecast_hour_timestamp_seconds[15m]) > 1.5 * 3600
        for: 70m
        labels: {severity: warning}
        annotations:
          summary: Forecasts are published after the hours that they are about.
          runbook: docs/runbook.md#nowcastforecastsaboutthepast

      - alert: NowcastForecastSlow
        expr: |
          increase(nowcast_forecast_latency_seconds_sum[3h]) / increase(nowcast_forecast_latency_seconds_count[3h]) > 10
        for: 70m
        labels: {severity: warning}
        annotations:
          summary: A forecast follows its frame by over 10 s on average.
          runbook: docs/runbook.md#nowcastforecastslow

      - alert: NowcastCrowding
        expr: nowcast_crowd_episodes > 0
        labels: {severity: info}
        annotations:
          summary: A crowd is forecast ({{ $labels.kind }}).
          runbook: docs/runbook.md#nowcastcrowding

  - name: nowcast-models
    rules:
      - alert: NowcastModelRefused
        expr: nowcast_model_refused == 1
        labels: {severity: critical}
        annotations:
          summary: The worker has refused the champion, and serves what it had before.
          runbook: docs/runbook.md#nowcastmodelrefused

      - alert: NowcastRegistryDown
        expr: nowcast_registry_up == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The worker cannot reach MLflow, so promotions do not arrive.
          runbook: docs/runbook.md#nowcastregistrydown

      - alert: NowcastServingBaseline
        expr: nowcast_model_version == 0
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: Forecasts come from a baseline, as there is no usable champion.
          runbook: docs/runbook.md#nowcastservingbaseline

      - alert: NowcastTrainingStalled
        expr: nowcast_forecast_hour_timestamp_seconds - (nowcast_model_trained_timestamp_seconds > 0) > 8 * 86400
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: No model has been trained on the last eight days.
          runbook: docs/runbook.md#nowcasttrainingstalled

      - alert: NowcastDrift
        expr: nowcast_drift_active == 1
        labels: {severity: info}
        annotations:
          summary: Drift in {{ $labels.signal }}.
          runbook: docs/runbook.md#nowcastdrift

      - alert: NowcastWorseThanPersistence
        expr: nowcast_forecast_skill_ratio < 0 and nowcast_model_version > 0
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: Repeating the last hour would beat the champion.
          runbook: docs/runbook.md#nowcastworsethanpersistence
