"""A report in the formats that other tools read."""

from collections.abc import Callable

from nodeproof.model.report import Report
from nodeproof.render.exports.junit import junit
from nodeproof.render.exports.prometheus import prometheus
from nodeproof.render.exports.spreadsheet import spreadsheet

FORMATS: dict[str, Callable[[Report], str]] = {
    "junit": junit,
    "prometheus": prometheus,
    "csv": spreadsheet,
}
