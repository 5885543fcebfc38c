"""`python -m vkcompute` is the `vkcompute` command."""

from vkcompute.cli import run

if __name__ == "__main__":
    run()
