"""What `netrun serve` becomes once it has checked its options and built the engine."""

import argparse
import os
import signal
import sys


def parse_settings() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", type=int, required=True, help="the descriptor of an open engine file")
    parser.add_argument("--name", required=True)
    parser.add_argument("--device", required=True)
    parser.add_argument("--plugin", action="append", default=[])
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--address")
    parser.add_argument("--max-delay-ms", type=int, default=0)
    for option in ["--workers", "--threads", "--max-batch", "--max-request-bytes"]:
        parser.add_argument(option, type=int)
    return parser.parse_args()


def main() -> None:
    settings = parse_settings()
    try:
        from netrun.ray import server
    except ModuleNotFoundError as error:
        sys.exit(f"error: serving needs '{error.name}': in netrun's checkout, run pip install '.[ray]'")
    # Ray's workers would import modules from the working directory.
    os.chdir("/")
    try:
        server.run(settings)
    except (ValueError, ConnectionError, RuntimeError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        pass
    except SystemExit as stop:
        # This is how Ray's handler ends the program, which for a server is no failure.
        if stop.code != signal.SIGTERM:
            raise
