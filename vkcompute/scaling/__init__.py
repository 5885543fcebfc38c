"""Work that is too large for one launch, one device or one machine."""
