"""One reader and one writer for each file format. They take and give plain arrays and records, and know no device."""
