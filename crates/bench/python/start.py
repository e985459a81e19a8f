"""Starts the PyTorch worker. Any Python can parse this file, so an old one gets a clear message."""

import sys

if sys.version_info < (3, 10):  # noqa: UP036
    sys.exit("this is Python " + sys.version.split()[0])

from tokenroof_worker.main import main

main()
