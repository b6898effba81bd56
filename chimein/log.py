"""The package's log. Entries never hold what people or agents said."""

import logging

import structlog

# Events go through the application's structlog processors, and out through the standard logger "chimein".
# Left to itself, structlog would print every level on standard output.
log: structlog.stdlib.BoundLogger = structlog.wrap_logger(
    logging.getLogger("chimein"), wrapper_class=structlog.stdlib.BoundLogger
)
