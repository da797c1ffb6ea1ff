"""Where splits are decoded, processed and encoded: inline, in a pool of processes, or on Dask."""
