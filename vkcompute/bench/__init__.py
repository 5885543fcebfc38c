"""The benchmark, run as `python -m vkcompute.bench`. Its interface is that command and the files that it writes."""
