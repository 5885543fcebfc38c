"""One reader and one writer for each file format. Arrays and plain records go in and out; no device is known here."""
