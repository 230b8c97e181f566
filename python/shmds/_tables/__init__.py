"""Loading Parquet, Arrow and CSV files. Only `load` and `detect` work without pyarrow."""
