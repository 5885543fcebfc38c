"""Tables of text as people save them: `dialect` works out how one is written, and `body` reads its numbers.

Every row is read, or counted in a note, or refused with its line. `records` sees that no row hides in another's quotes,
`rows.Layout` that each line gives one row, and `notes` tells of the lines that may be rows and are left out.
"""
