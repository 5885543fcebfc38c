"""`python -m vkcompute.bench` is `vkcompute bench`."""

import sys

from vkcompute.cli import run

if __name__ == "__main__":
    run(["bench", *sys.argv[1:]])
