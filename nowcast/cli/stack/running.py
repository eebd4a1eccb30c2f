"""Start the stack, say where it is, watch it, and stop it."""

import signal
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from nowcast.cli.shipped import DAGS, DEPLOY
from nowcast.cli.stack.airflow import PASSWORD_FILE
from nowcast.cli.stack.plan import Plan
from nowcast.cli.stack.prometheus import webhook_of
from nowcast.cli.stack.supervisor import Program, Supervisor
from nowcast.errors import NowcastError
from nowcast.logs import hide_secrets

_START_SECONDS = 300
_START_TRIES = 2
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_TITLES = {
    "web": "Map and API",
    "mlflow": "MLflow",
    "airflow": "Airflow",
    "prometheus": "Prometheus",
    "alertmanager": "Alertmanager",
    "kafka": "Kafka",
}


def run_stack(plan: Plan) -> None:
    """Return after Ctrl-C, with nothing left running."""
    for number in _STOP_SIGNALS:
        if not (number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN):  # under nohup
            signal.signal(number, signal.default_int_handler)
    with ExitStack() as started:
        try:
            started.enter_context(FileLock(plan.home / "up.lock", timeout=0))
        except Timeout:
            raise NowcastError(
                f"`nowcast up` is already running in {plan.home}; stop it, or set another NOWCAST_HOME."
            ) from None
        plan.check()
        try:
            _watch(_start(plan, started), plan.home)
        except KeyboardInterrupt:
            _say("Stopping ...")
        finally:
            for number in _STOP_SIGNALS:  # a second Ctrl-C must not cut the stopping short
                signal.signal(number, signal.SIG_IGN)
    _say(f"Stopped. The state is kept in {plan.home}.")


def _start(plan: Plan, started: ExitStack) -> list[Supervisor]:
    env, stages = plan.environment(), []

    def begin(stage: str, programs: Sequence[Program]) -> None:
        if programs:
            _say(f"Starting {', '.join(program.name for program in programs)} ...")
            stages.append(started.enter_context(Supervisor(stage, programs, plan.home, env)))

    begin("servers", plan.servers())
    plan.prepare()
    await_ready(stages, plan.home)
    begin("services", plan.services())
    await_ready(stages, plan.home)
    _say(_directions(plan))
    return stages


def await_ready(stages: Sequence[Supervisor], home: Path) -> None:
    deadline = time.monotonic() + _START_SECONDS
    waiting = [program for stage in stages for program in stage.programs]
    while waiting := [program for program in waiting if program.is_ready and not program.is_ready()]:
        for stage in stages:
            for name in stage.restarted():
                if stage.starts[name] > _START_TRIES:
                    raise _failure(name, "keeps stopping", home)
        if time.monotonic() > deadline:
            raise _failure(waiting[0].name, f"is not ready after {_START_SECONDS} s", home)
        time.sleep(0.5)


def _failure(name: str, fault: str, home: Path) -> NowcastError:
    log = home / "logs" / f"{name}.log"
    last = log.read_text(encoding="utf-8", errors="replace").strip().rpartition("\n")[2]
    return NowcastError(f"{name} {fault}; see {log}, which ends: {hide_secrets(last)[:400]}")


def _directions(plan: Plan) -> str:
    notes = dict.fromkeys(plan.existing, "yours")
    notes.setdefault("airflow", f"user admin; the password is in {plan.home / 'airflow' / PASSWORD_FILE}")
    notes.setdefault("prometheus", f"dashboards for Grafana are in {DEPLOY / 'grafana' / 'dashboards'}")
    if not plan.runs("airflow"):
        notes["airflow"] = f"yours; it needs the DAGs in {DAGS}"
    if not webhook_of(plan.city):
        notes.setdefault("alertmanager", "alerts go no further until you set servers.webhook")
    if plan.addresses["kafka"] != plan.city.kafka.bootstrap:
        notes["kafka"] = "other commands need this address in NOWCAST_KAFKA_BOOTSTRAP"
    lines = [
        f"  {_TITLES[name]:<13} {hide_secrets(address)}" + (f"  ({notes[name]})" if name in notes else "")
        for name, address in plan.addresses.items()
    ]
    simulated = " It is simulated: none of its figures is real." if plan.city.simulated else ""
    logs = f"Logs are in {plan.home / 'logs'}. Ctrl-C stops everything."
    return "\n".join([f"The city {plan.city.name} is up.{simulated}", *lines, logs])


def _watch(stages: Sequence[Supervisor], home: Path) -> None:
    while True:
        time.sleep(1)
        for stage in stages:
            for name in stage.restarted():
                _say(f"{name} stopped and was started again; see {home / 'logs' / name}.log.")


def _say(text: str) -> None:
    with suppress(OSError):  # a closed terminal must not stop the stack, nor its stopping
        print(text, flush=True)
