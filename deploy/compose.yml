# One city in production. docs/deploy.md lists the variables, none of which has a default password.
name: nowcast

x-always: &always
  restart: unless-stopped
  logging: {driver: local}

x-image: &image
  <<: *always
  image: nowcast
  pull_policy: never
  build: {context: .., dockerfile: deploy/Dockerfile}
  init: true

x-city-environment: &city-environment
  NOWCAST_KAFKA_BOOTSTRAP: kafka:19092
  NOWCAST_METRICS_HOST: 0.0.0.0
  MLFLOW_TRACKING_URI: http://mlflow:5000

x-city-folder: &city-folder
  type: bind
  source: ${NOWCAST_CITY_FOLDER:?set it to the full path of the folder that holds city.toml}
  target: /city
  read_only: true
  bind: {create_host_path: false}

x-service: &service
  <<: *image
  environment: *city-environment
  volumes: [*city-folder, "state:/state"]
  depends_on:
    kafka: {condition: service_healthy}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9460/readyz')"]
    start_period: 2m

x-airflow: &airflow
  <<: *image
  environment: &airflow-environment
    <<: *city-environment
    NOWCAST_CITIES: /city/city.toml
    PGPASSWORD: &postgres-password ${POSTGRES_PASSWORD:?make one with openssl rand -hex 32}
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://nowcast@postgres/airflow
    AIRFLOW__CORE__DAGS_FOLDER: /app/dags
    AIRFLOW__CORE__LOAD_EXAMPLES: "false"
    AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION: "false"
    AIRFLOW__CORE__PARALLELISM: "4"
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://airflow:8080/execution/
    AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE: /airflow/passwords.json
    AIRFLOW__API_AUTH__JWT_SECRET: &airflow-secret ${AIRFLOW_SECRET:?make one with openssl rand -hex 32}
    AIRFLOW__API__SECRET_KEY: *airflow-secret
    AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL: "300"
  volumes: [*city-folder, "state:/state", "airflow:/airflow"]
  depends_on:
    airflow-setup: {condition: service_completed_successfully}

services:
  aggregator:
    <<: *service
    command: nowcast aggregate --metrics-port 9460
    scale: ${NOWCAST_AGGREGATORS:-1}

  assembler:
    <<: *service
    command: nowcast assemble --metrics-port 9460

  worker:
    <<: *service
    command: nowcast worker --metrics-port 9460

  web:
    <<: *service
    command: nowcast serve --no-preview --host 0.0.0.0 --port 8000 --metrics-port 9460
    environment:
      <<: *city-environment
      NOWCAST_TOKEN: ${NOWCAST_TOKEN:?make one with openssl rand -hex 32}
    ports: ["127.0.0.1:8000:8000"]

  kafka:
    <<: *always
    image: apache/kafka:4.3.0
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR: "1"
    volumes: ["kafka:/var/lib/kafka/data"]
    ports: ["127.0.0.1:9092:9092"]
    healthcheck:
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/19092"]
      interval: 10s
      start_period: 2m

  postgres:
    <<: *always
    image: postgres:17
    environment:
      POSTGRES_USER: nowcast
      POSTGRES_PASSWORD: *postgres-password
      POSTGRES_DB: mlflow
    configs:
      - {source: databases, target: /docker-entrypoint-initdb.d/databases.sql}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, as the server that makes the databases listens only on a socket.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, nowcast, -d, airflow]
      interval: 10s
      start_period: 1m

  mlflow:
    <<: *image
    command: >-
      mlflow server --host 0.0.0.0 --port 5000 --workers 2
      --backend-store-uri postgresql+psycopg://nowcast@postgres/mlflow --artifacts-destination /artifacts
      --allowed-hosts mlflow:5000,localhost:*,127.0.0.1:*
    environment:
      PGPASSWORD: *postgres-password
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    volumes: ["artifacts:/artifacts"]
    ports: ["127.0.0.1:5000:5000"]
    depends_on:
      postgres: {condition: service_healthy}

  airflow-setup:
    <<: *airflow
    restart: "no"
    environment:
      <<: *airflow-environment
      AIRFLOW_PASSWORD: ${AIRFLOW_PASSWORD:?make one with openssl rand -hex 32}
    command:
      - sh
      - -ec
      - |
        python -c 'import json, os; print(json.dumps({"admin": os.environ["AIRFLOW_PASSWORD"]}))' \
          >"$$AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE"
        airflow db migrate
    depends_on:
      postgres: {condition: service_healthy}

  airflow:
    <<: *airflow
    command: airflow api-server
    ports: ["127.0.0.1:8080:8080"]

  airflow-scheduler:
    <<: *airflow
    command: airflow scheduler --skip-serve-logs
    cpu_shares: 256 # training must never hold up the worker

  airflow-dag-processor:
    <<: *airflow
    command: airflow dag-processor

  airflow-pruner:
    <<: *airflow
    command: nowcast prune-airflow

  prometheus:
    <<: *always
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/nowcast/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
      - --web.external-url=http://127.0.0.1:9490
    configs:
      - {source: prometheus, target: /etc/nowcast/prometheus.yml}
    volumes: ["./alerts.yml:/etc/nowcast/alerts.yml:ro", "prometheus:/prometheus"]
    ports: ["127.0.0.1:9490:9090"]

  alertmanager:
    <<: *always
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
      - --web.external-url=http://127.0.0.1:9493
    secrets: [alert_webhook]
    volumes: ["./alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro", "alertmanager:/alertmanager"]
    ports: ["127.0.0.1:9493:9093"]

  grafana:
    <<: *always
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?make one with openssl rand -hex 32}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      PROMETHEUS_URL: http://prometheus:9090
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]

configs:
  databases:
    content: CREATE DATABASE airflow;
  prometheus:
    content: |
      global: {scrape_interval: 15s, evaluation_interval: 15s}
      rule_files: [alerts.yml]
      alerting:
        alertmanagers:
          - static_configs: [{targets: ["alertmanager:9093"]}]
      scrape_configs:
        - job_name: nowcast-aggregator
          dns_sd_configs: [{names: [aggregator], type: A, port: 9460}]
          relabel_configs: &city
            - {target_label: city, replacement: "${NOWCAST_CITY:?set it to the name in city.toml}"}
        - {job_name: nowcast-assembler, static_configs: [{targets: ["assembler:9460"]}], relabel_configs: *city}
        - {job_name: nowcast-worker, static_configs: [{targets: ["worker:9460"]}], relabel_configs: *city}
        - {job_name: nowcast-web, static_configs: [{targets: ["web:9460"]}], relabel_configs: *city}

x-required: ${NOWCAST_ALERT_WEBHOOK:?set it to the URL that receives alerts}
secrets:
  alert_webhook: {environment: NOWCAST_ALERT_WEBHOOK}

volumes: {state, kafka, postgres, artifacts, airflow, prometheus, alertmanager, grafana}
