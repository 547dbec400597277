"""Keeps passwords and signed queries out of everything that is shown or stored."""

import logging
import re

from rsic_batch.storage import is_url

_USER_INFO = re.compile(r"(?<=://)[^/\s]*@")
# Not tied to a scheme, because GDAL often quotes a URL's last segment alone.
_QUERY = re.compile(r"\?[^\s#]*[^\s#'\"`,:.)]")


def redact(text: str) -> str:
    """`text` without the `user:password@` or `?query` of any URL in it."""
    return _QUERY.sub("", _USER_INFO.sub("", text))


def public_name(href: str) -> str:
    """A path as it is, or a URL without its secrets."""
    return _USER_INFO.sub("", re.sub(r"\?[^#]*", "", href)) if is_url(href) else href


def _redact_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = redact(record.getMessage()), None
    return True


def redact_gdal_logs() -> None:
    """GDAL's messages reach Python through these loggers. A parent's filter would not apply."""
    for name in ("_base", "_env", "_err", "_io", "env"):
        logging.getLogger(f"rasterio.{name}").addFilter(_redact_record)
