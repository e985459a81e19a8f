"""Installs packages from conda-forge into a folder, for machines without micromamba.

Usage: conda_install.py FOLDER PACKAGE...
"""

import asyncio
import sys

import rattler


async def install(folder: str, packages: list[str]) -> None:
    specs = [rattler.MatchSpec(package) for package in packages]
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=machine)
    await rattler.install(records, folder, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(install(sys.argv[1], sys.argv[2:]))
