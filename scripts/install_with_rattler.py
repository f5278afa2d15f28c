"""Installs a conda environment file on a machine that has Python but no conda."""

import argparse
import asyncio
from pathlib import Path

import rattler
import yaml


async def install(environment_file: Path, prefix: Path) -> None:
    environment = yaml.safe_load(environment_file.read_text(encoding="utf-8"))
    channels = [channel for channel in environment["channels"] if channel != "nodefaults"]
    packages = await rattler.solve(
        channels, environment["dependencies"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(packages, prefix)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("environment_file", type=Path)
    parser.add_argument("prefix", type=Path, help="the folder to install into")
    arguments = parser.parse_args()
    asyncio.run(install(arguments.environment_file, arguments.prefix))


if __name__ == "__main__":
    main()
