"""Tables of text as people save them: `dialect` works out how one is written, and `body` reads its numbers."""
