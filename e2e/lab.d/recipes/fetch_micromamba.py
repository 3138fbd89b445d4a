"""Installs micromamba from conda-forge into the directory given as the argument."""

import asyncio
import sys

import rattler


async def install(prefix: str) -> None:
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(
        ["conda-forge"], ["micromamba 2.*"], virtual_packages=machine
    )
    await rattler.install(records, prefix, show_progress=False)


asyncio.run(install(sys.argv[1]))
