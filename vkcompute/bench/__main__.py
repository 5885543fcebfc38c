"""`python -m vkcompute.bench` is `vkcompute bench`."""

import sys

from vkcompute.cli import main

if __name__ == "__main__":
    sys.exit(main(["bench", *sys.argv[1:]]))
