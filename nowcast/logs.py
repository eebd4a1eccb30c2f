"""Structured logs, with no secrets in them."""

import logging
import re
import sys
from typing import Any

import structlog

_SECRET_NAME = r"[\w.-]*(?:password|passwd|secret|token|credential|signature|api_?key|access_?key)[\w.-]*"
_SECRET_KEY = re.compile(_SECRET_NAME, re.IGNORECASE)
_SECRET_SETTING = re.compile(
    rf"""(?<![\w.-])({_SECRET_NAME}(?:=|['"]: ))('[^']*'|"[^"]*"|[^\s&,;)]+)""", re.IGNORECASE
)
_URL_LOGIN = re.compile(r"(?<=://)[^/\s]+(?=@)")

log = structlog.get_logger()


def hide_secrets(text: str) -> str:
    """`text` without the logins in its URLs, or the values of settings that are named like secrets."""
    return _SECRET_SETTING.sub(r"\1***", _URL_LOGIN.sub("***", text))


def _scrub(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: "***" if _SECRET_KEY.fullmatch(str(key)) else _scrub(one) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return [_scrub(one) for one in value]
    return value if value is None or isinstance(value, int | float) else hide_secrets(str(value))


def start_logs(**context: str) -> None:
    """Log to stderr, with `context` on every line: JSON lines, or plain text on a terminal."""
    steps: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso", key="time"),
        structlog.processors.format_exc_info,
        lambda _logger, _level, event: _scrub({**context, **event}),
        structlog.dev.ConsoleRenderer(timestamp_key="time")
        if sys.stderr.isatty()
        else structlog.processors.JSONRenderer(),
    ]
    structlog.configure(
        steps,
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=lambda *_: structlog.WriteLogger(sys.stderr),
    )
    libraries = logging.StreamHandler()
    libraries.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[structlog.stdlib.add_logger_name],
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *steps],
        )
    )
    logging.basicConfig(handlers=[libraries], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
