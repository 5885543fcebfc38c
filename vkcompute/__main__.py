"""`python -m vkcompute` is the `vkcompute` command."""

import sys

from vkcompute.cli import main

if __name__ == "__main__":
    sys.exit(main())
