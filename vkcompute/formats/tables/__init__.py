"""Tables of text as people save them. The first 500 lines settle how all are read, by four rules:

1. The delimiter is the one that parts both the names and the rows, or else finds the most numbers (`dialect`).
2. A row has as many cells as the names, or else as the lines that hold the most numbers (`dialect`).
3. The rows start at the first line of numbers below the names. What lies above is titles and units (`table`).
4. A comma that does not part cells is a decimal comma (`body`).

What could be read in two ways is refused, and the message names the `options` that settle it. Every row is read, or
counted in `notes`, or refused with its line.

NumPy's `loadtxt` parses the numbers. But both it and the `csv` module silently take all the rows between two ditto
marks for one cell, and `csv.Sniffer` takes decimal commas for the delimiter.
"""
