"""Shows where an LLM's time and bytes go.

Each function takes the options of its command as keywords, so `--kv-type q8_0` is
`kv_type="q8_0"`, and returns the data of the command's JSON.
"""

from ._commands import bench, compare, diff, inspect, plan, report
from ._errors import Error, TokenroofWarning, UsageError
from ._native import VERSION, Table
from ._page import Page, page
from ._replay import Item, Policy, Replayed
from ._trace import Trace, open

__version__ = VERSION

__all__ = [
    "Error",
    "Item",
    "Page",
    "Policy",
    "Replayed",
    "Table",
    "TokenroofWarning",
    "Trace",
    "UsageError",
    "bench",
    "compare",
    "diff",
    "inspect",
    "open",
    "page",
    "plan",
    "report",
]
