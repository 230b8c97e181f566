"""Stores a column, and reads one of any kind back as plain lists."""

import shmds


def stored(column, compact=False):
    return shmds.create(None, {"c": column}, compact=compact)


def values(given, compact=False, name="c"):
    """Of a dataset's column, or of a column after it has been stored. None is missing."""
    ds = given if isinstance(given, shmds.Dataset) else stored(given, compact)
    column, view = ds.column(name), ds[name]
    if column.type in ("utf8", "binary"):
        return list(view)
    if column.ragged:
        return [row.tolist() for row in view]
    if column.categories is None:
        return view.tolist()
    labels = list(column.categories)
    return [None if code is None else labels[code] for code in view.tolist()]
