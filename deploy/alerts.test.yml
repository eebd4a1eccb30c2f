# Run with `promtool test rules deploy/alerts.test.yml`. Time starts at 0, with a sample every minute.
# In each test the city "bad" must alert, and every other city is a near miss that must not.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a dead worker and a vanished aggregator, but not a quick restart
    interval: 1m
    input_series:
      - {series: 'up{city="bad", job="nowcast-worker"}', values: 1x4 0x9}
      - {series: 'up{city="bad", job="nowcast-aggregator"}', values: 1x4 stale}
      - {series: 'up{city="restart", job="nowcast-worker"}', values: 1x7 0 1x5}
      - {series: 'up{city="restart", job="nowcast-aggregator"}', values: 1x14}
    alert_rule_test:
      - {eval_time: 6m, alertname: NowcastServiceDown}
      - eval_time: 8m
        alertname: NowcastServiceDown
        exp_alerts:
          - exp_labels: {city: bad, job: nowcast-worker, severity: critical}
            exp_annotations:
              summary: nowcast-worker does not answer.
              runbook: docs/runbook.md#nowcastservicedown
          - exp_labels: {city: bad, job: nowcast-aggregator, severity: critical}
            exp_annotations:
              summary: nowcast-aggregator does not answer.
              runbook: docs/runbook.md#nowcastservicedown

  - name: not ready for five minutes, but not while starting
    interval: 1m
    input_series:
      - {series: 'nowcast_service_ready{city="bad", job="nowcast-worker"}', values: 0x9}
      - {series: 'nowcast_service_ready{city="starting", job="nowcast-worker"}', values: 0x2 1x6}
    alert_rule_test:
      - {eval_time: 2m, alertname: NowcastServiceNotReady}
      - eval_time: 6m
        alertname: NowcastServiceNotReady
        exp_alerts:
          - exp_labels: {city: bad, job: nowcast-worker, severity: critical}
            exp_annotations:
              summary: nowcast-worker runs, but cannot do its job.
              runbook: docs/runbook.md#nowcastservicenotready

  - name: three restarts, but not one
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{city="bad", job="nowcast-worker"}', values: 0 60 120 180x9}
      - {series: 'process_start_time_seconds{city="once", job="nowcast-worker"}', values: 0 60x11}
    alert_rule_test:
      - eval_time: 10m
        alertname: NowcastServiceRestarting
        exp_alerts:
          - exp_labels: {city: bad, job: nowcast-worker, severity: warning}
            exp_annotations:
              summary: nowcast-worker keeps restarting.
              runbook: docs/runbook.md#nowcastservicerestarting

  - name: a growing backlog, but not a shrinking one or a moment of a fast feed
    interval: 1m
    input_series:
      - {series: 'nowcast_consumer_lag_messages{city="bad", job="nowcast-aggregator"}', values: 2000+500x40}
      - {series: 'nowcast_messages_total{city="bad", job="nowcast-aggregator"}', values: 0+600x40}
      - {series: 'nowcast_consumer_lag_messages{city="shrinking", job="nowcast-aggregator"}', values: 90000-500x40}
      - {series: 'nowcast_consumer_lag_messages{city="fast", job="nowcast-aggregator"}', values: 2000+500x40}
      - {series: 'nowcast_messages_total{city="fast", job="nowcast-aggregator"}', values: 0+3000000x40}
    alert_rule_test:
      - {eval_time: 10m, alertname: NowcastFallingBehind}
      - eval_time: 30m
        alertname: NowcastFallingBehind
        exp_alerts:
          - exp_labels: {city: bad, job: nowcast-aggregator, severity: warning}
            exp_annotations:
              summary: nowcast-aggregator reads more slowly than messages arrive.
              runbook: docs/runbook.md#nowcastfallingbehind

  - name: silence, but not an hourly feed or one idle aggregator
    interval: 1m
    input_series:
      - {series: 'nowcast_records_total{city="bad"}', values: 500x130}
      - {series: 'nowcast_records_total{city="hourly"}', values: 0x29 500x59 1000x40}
      - {series: 'nowcast_records_total{city="spare", instance="a"}', values: 0+9x130}
      - {series: 'nowcast_records_total{city="spare", instance="b"}', values: 0x130}
    alert_rule_test:
      - {eval_time: 70m, alertname: NowcastFeedSilent}
      - eval_time: 85m
        alertname: NowcastFeedSilent
        exp_alerts:
          - exp_labels: {city: bad, severity: critical}
            exp_annotations:
              summary: No signalling has been counted for over 75 minutes.
              runbook: docs/runbook.md#nowcastfeedsilent

  - name: a feed that is all rejected, but not a stray row
    interval: 1m
    input_series:
      - {series: 'nowcast_records_total{city="bad"}', values: 0x30}
      - {series: 'nowcast_records_rejected_total{city="bad", reason="x"}', values: 0+100x30}
      - {series: 'nowcast_records_total{city="stray"}', values: 0+100x30}
      - {series: 'nowcast_records_rejected_total{city="stray", reason="x"}', values: 0+1x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: NowcastRecordsRejected
        exp_alerts:
          - exp_labels: {city: bad, severity: warning}
            exp_annotations:
              summary: More than one record is rejected for every 20 counted.
              runbook: docs/runbook.md#nowcastrecordsrejected

  - name: a tenth is late, but not a hundredth
    interval: 1m
    input_series:
      - {series: 'nowcast_records_total{city="bad"}', values: 0+100x30}
      - {series: 'nowcast_records_late_total{city="bad"}', values: 0+10x30}
      - {series: 'nowcast_records_total{city="stray"}', values: 0+100x30}
      - {series: 'nowcast_records_late_total{city="stray"}', values: 0+1x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: NowcastRecordsLate
        exp_alerts:
          - exp_labels: {city: bad, severity: warning}
            exp_annotations:
              summary: More than one record comes too late for every 20 counted.
              runbook: docs/runbook.md#nowcastrecordslate

  - name: misplaced devices now, but not long ago
    interval: 1m
    input_series:
      - {series: 'nowcast_misplaced_devices_total{city="bad"}', values: 0x110 7x10}
      - {series: 'nowcast_misplaced_devices_total{city="mended"}', values: 0 7x120}
    alert_rule_test:
      - eval_time: 115m
        alertname: NowcastDevicesMisplaced
        exp_alerts:
          - exp_labels: {city: bad, severity: critical}
            exp_annotations:
              summary: The same devices arrive on several partitions.
              runbook: docs/runbook.md#nowcastdevicesmisplaced

  - name: two incomplete frames, but not one
    interval: 1m
    input_series:
      - {series: 'nowcast_frame_completeness_ratio{city="bad"}', values: 0.5x90}
      - {series: 'nowcast_frame_completeness_ratio{city="once"}', values: 0.5x60 1x30}
    alert_rule_test:
      - {eval_time: 60m, alertname: NowcastFramesIncomplete}
      - eval_time: 80m
        alertname: NowcastFramesIncomplete
        exp_alerts:
          - exp_labels: {city: bad, severity: warning}
            exp_annotations:
              summary: Frames have only 50% of their partitions.
              runbook: docs/runbook.md#nowcastframesincomplete

  - name: an outage of two frames, but not of one
    interval: 1m
    input_series:
      - {series: 'nowcast_outage_sites{city="bad"}', values: 9x90}
      - {series: 'nowcast_outage_sites{city="once"}', values: 9x60 0x30}
    alert_rule_test:
      - {eval_time: 60m, alertname: NowcastSiteOutage}
      - eval_time: 80m
        alertname: NowcastSiteOutage
        exp_alerts:
          - exp_labels: {city: bad, severity: warning}
            exp_annotations:
              summary: 9 sites that are usually busy are silent.
              runbook: docs/runbook.md#nowcastsiteoutage

  - name: weather that stopped, but not a city that never had any
    interval: 1m
    input_series:
      - {series: 'nowcast_frame_hour_timestamp_seconds{city="bad"}', values: 90000x20}
      - {series: 'nowcast_weather_timestamp_seconds{city="bad"}', values: 60000x20}
      - {series: 'nowcast_frame_hour_timestamp_seconds{city="fresh"}', values: 90000x20}
      - {series: 'nowcast_weather_timestamp_seconds{city="fresh"}', values: 86400x20}
      - {series: 'nowcast_frame_hour_timestamp_seconds{city="none"}', values: 90000x20}
      - {series: 'nowcast_weather_timestamp_seconds{city="none"}', values: 0x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: NowcastWeatherStale
        exp_alerts:
          - exp_labels: {city: bad, severity: warning}
            exp_annotations:
              summary: The newest weather is over six hours older than the newest frame.
              runbook: docs/runbook.md#nowcastweatherstale

  - name: no forecast since the start, but not hourly ones
    interval: 1m
    input_series:
      - {series: 'nowcast_forecast_published_timestamp_seconds{city="bad", job="nowcast-worker"}', values: 0x100}
      - {series: 'process_start_time_seconds{city="bad", job="nowcast-worker"}', values: 1x100}
      - series: 'nowcast_forecast_published_timestamp_seconds{city="hourly", job="nowcast-worker"}'
        values: 1x59 3600x40
      - {series: 'process_start_time_seconds{city="hourly", job="nowcast-worker"}', values: 1x100}
    alert_rule_test:
      - {eval_time: 85m, alertname: NowcastForecastStale}
      - eval_time: 95m
        alertname: NowcastForecastStale
        exp_alerts:
          - exp_labels: {city: bad, job: nowcast-worker, severity: critical}
            exp_annotations:
              summary: No forecast has been published for over 90 minutes.
              runbook: docs/runbook.md#nowcastforecaststale

  - name: a restart does not hide an old forecast
    interval: 1m
    input_series:
      - {series: 'nowcast_forecast_published_timestamp_seconds{city="bad", job="nowcast-worker"}', values: 1x100}
      - {series: 'process_start_time_seconds{city="bad", job="nowcast-worker"}', values: 1x79 4800x20}
    alert_rule_test:
      - eval_time: 95m
        alertname: NowcastForecastStale
        exp_alerts:
          - exp_labels: {city: bad, job: nowcast-worker, severity: critical}
            exp_annotations:
              summary: No forecast has been published for over 90 minutes.
              runbook: docs/runbook.md#nowcastforecaststale

  - name: a feed that is three hours late, but not one on time, stopped or catching up
    interval: 1m
    input_series:
      - {series: 'nowcast_forecast_hour_timestamp_seconds{city="bad"}', values: 1x239 3600x59 7200x59}
      - {series: 'nowcast_forecast_published_timestamp_seconds{city="bad"}', values: 0+60x360}
      - {series: 'nowcast_forecast_hour_timestamp_seconds{city="punctual"}', values: 0+60x360}
      - {series: 'nowcast_forecast_published_timestamp_seconds{city="punctual"}', values: 0+60x360}
      - {series: 'nowcast_forecast_hour_timestamp_seconds{city="stopped"}', values: 1x360}
      - {series: 'nowcast_forecast_published_timestamp_seconds{city="stopped"}', values: 1x360}
      - {series: 'nowcast_forecast_hour_timestamp_seconds{city="catching-up"}', values: 1x289 3600 7200x9}
      - {series: 'nowcast_forecast_published_timestamp_seconds{city="catching-up"}', values: 0+60x360}
    alert_rule_test:
      - eval_time: 295m
        alertname: NowcastForecastsAboutThePast
        exp_alerts:
          - exp_labels: {city: bad, severity: warning}
            exp_annotations:
              summary: Forecasts are published after the hours that they are about.
              runbook: docs/runbook.md#nowcastforecastsaboutthepast

  - name: forecasts that take 20 s, but not 0.5 s
    interval: 1m
    input_series:
      - {series: 'nowcast_forecast_latency_seconds_sum{city="bad"}', values: 0+20x90}
      - {series: 'nowcast_forecast_latency_seconds_count{city="bad"}', values: 0+1x90}
      - {series: 'nowcast_forecast_latency_seconds_sum{city="quick"}', values: 0+0.5x90}
      - {series: 'nowcast_forecast_latency_seconds_count{city="quick"}', values: 0+1x90}
    alert_rule_test:
      - eval_time: 80m
        alertname: NowcastForecastSlow
        exp_alerts:
          - exp_labels: {city: bad, severity: warning}
            exp_annotations:
              summary: A forecast follows its frame by over 10 s on average.
              runbook: docs/runbook.md#nowcastforecastslow

  - name: a crowd is told at once
    interval: 1m
    input_series:
      - {series: 'nowcast_crowd_episodes{city="bad", kind="capacity"}', values: 0 2}
      - {series: 'nowcast_crowd_episodes{city="calm", kind="capacity"}', values: 0 0}
    alert_rule_test:
      - eval_time: 1m
        alertname: NowcastCrowding
        exp_alerts:
          - exp_labels: {city: bad, kind: capacity, severity: info}
            exp_annotations:
              summary: A crowd is forecast (capacity).
              runbook: docs/runbook.md#nowcastcrowding

  - name: a refused champion is told at once
    interval: 1m
    input_series:
      - {series: 'nowcast_model_refused{city="bad"}', values: 0 1}
      - {series: 'nowcast_model_refused{city="sound"}', values: 0 0}
    alert_rule_test:
      - eval_time: 1m
        alertname: NowcastModelRefused
        exp_alerts:
          - exp_labels: {city: bad, severity: critical}
            exp_annotations:
              summary: The worker has refused the champion, and serves what it had before.
              runbook: docs/runbook.md#nowcastmodelrefused

  - name: MLflow is away, but not while it restarts
    interval: 1m
    input_series:
      - {series: 'nowcast_registry_up{city="bad"}', values: 0x15}
      - {series: 'nowcast_registry_up{city="restart"}', values: 1x9 0x5}
    alert_rule_test:
      - eval_time: 12m
        alertname: NowcastRegistryDown
        exp_alerts:
          - exp_labels: {city: bad, severity: warning}
            exp_annotations:
              summary: The worker cannot reach MLflow, so promotions do not arrive.
              runbook: docs/runbook.md#nowcastregistrydown

  - name: no champion for six hours, but not while the first one trains
    interval: 1m
    input_series:
      - {series: 'nowcast_model_version{city="bad"}', values: 0x400}
      - {series: 'nowcast_model_version{city="new"}', values: 0x90 1x310}
    alert_rule_test:
      - {eval_time: 1h, alertname: NowcastServingBaseline}
      - eval_time: 370m
        alertname: NowcastServingBaseline
        exp_alerts:
          - exp_labels: {city: bad, severity: warning}
            exp_annotations:
              summary: Forecasts come from a baseline, as there is no usable champion.
              runbook: docs/runbook.md#nowcastservingbaseline

  - name: nine untrained days, but not a weekly schedule
    interval: 1m
    input_series:
      - {series: 'nowcast_forecast_hour_timestamp_seconds{city="bad"}', values: 864000x130}
      - {series: 'nowcast_model_trained_timestamp_seconds{city="bad"}', values: 86400x130}
      - {series: 'nowcast_forecast_hour_timestamp_seconds{city="weekly"}', values: 864000x130}
      - {series: 'nowcast_model_trained_timestamp_seconds{city="weekly"}', values: 259200x130}
    alert_rule_test:
      - eval_time: 125m
        alertname: NowcastTrainingStalled
        exp_alerts:
          - exp_labels: {city: bad, severity: warning}
            exp_annotations:
              summary: No model has been trained on the last eight days.
              runbook: docs/runbook.md#nowcasttrainingstalled

  - name: drift is told at once
    interval: 1m
    input_series:
      - {series: 'nowcast_drift_active{city="bad", signal="error"}', values: 0 1}
      - {series: 'nowcast_drift_active{city="bad", signal="weather"}', values: 0 0}
    alert_rule_test:
      - eval_time: 1m
        alertname: NowcastDrift
        exp_alerts:
          - exp_labels: {city: bad, signal: error, severity: info}
            exp_annotations:
              summary: Drift in error.
              runbook: docs/runbook.md#nowcastdrift

  - name: a champion without skill, but not a baseline
    interval: 1m
    input_series:
      - {series: 'nowcast_forecast_skill_ratio{city="bad"}', values: -0.1x400}
      - {series: 'nowcast_model_version{city="bad"}', values: 3x400}
      - {series: 'nowcast_forecast_skill_ratio{city="good"}', values: 0.4x400}
      - {series: 'nowcast_model_version{city="good"}', values: 3x400}
      - {series: 'nowcast_forecast_skill_ratio{city="new"}', values: -0.1x400}
      - {series: 'nowcast_model_version{city="new"}', values: 0x400}
    alert_rule_test:
      - {eval_time: 5h, alertname: NowcastWorseThanPersistence}
      - eval_time: 370m
        alertname: NowcastWorseThanPersistence
        exp_alerts:
          - exp_labels: {city: bad, severity: warning}
            exp_annotations:
              summary: Repeating the last hour would beat the champion.
              runbook: docs/runbook.md#nowcastworsethanpersistence
