"""One file per job. The only layer that knows MLflow, Optuna and Dask, or writes results."""
