"""Any kind of data, in memory, in chunks or on Dask, as tables of plain columns."""
