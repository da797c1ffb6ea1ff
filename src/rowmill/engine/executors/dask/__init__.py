"""A run on Dask distributed: the driver plans and keeps the accounts, and workers move the records."""
