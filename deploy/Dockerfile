# One image for the services, Airflow and MLflow. Build it from the repository's root:
#   docker build -f deploy/Dockerfile -t nowcast .
FROM python:3.11-slim-bookworm

# LightGBM needs OpenMP, and the map readers need Expat.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgomp1 libexpat1 \
    && rm -rf /var/lib/apt/lists/*

# The dependencies come first, so that a change to the code does not fetch them again.
WORKDIR /app
COPY pyproject.toml requirements.txt ./
RUN pip install --no-cache-dir uv \
    && uv pip install --system --no-cache --compile-bytecode -c requirements.txt -r pyproject.toml \
        "psycopg[binary]"
COPY . .
RUN uv pip install --system --no-cache --compile-bytecode --no-deps .

RUN useradd --create-home --uid 1000 nowcast \
    && install -d -o nowcast -g nowcast -m 700 /state /airflow /artifacts
USER nowcast
ENV NOWCAST_HOME=/state AIRFLOW_HOME=/airflow MLFLOW_DISABLE_TELEMETRY=true PYTHONUNBUFFERED=1
WORKDIR /city
CMD ["nowcast", "--help"]
