"""Chapter 7 and ``secondorder compare``: shallow against deep on a reader's table.

``reading`` opens a file as a ``table``, ``cells`` reads its columns, ``features`` splits and scales
the rows, ``networks`` trains on them, and ``report`` shows the result. A cell is read as what it
plainly is, or a ``TableError`` names it and the flag that settles it. Notes go into the report,
which users share, so they quote no cell.
"""

from secondorder.compare.grid import Parameters

__all__ = ["Parameters"]
