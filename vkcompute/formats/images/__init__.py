"""Image files, with their metadata. `io` reads and writes any of them as a `Picture`."""
