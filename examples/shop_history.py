"""Writes views.csv and history.csv: two weeks of a simulated shop, for docs/tutorial.md."""

import time

import pyarrow.csv

from monolith.simulator import simulate, simulate_shop

pyarrow.csv.write_csv(simulate_shop(), "views.csv")

events = simulate(100_000)
times = events["time"].to_numpy()
events = events.drop_columns(["probability", "time"])
events = events.append_column("time", [times + (int(time.time()) - times[-1])])
pyarrow.csv.write_csv(events, "history.csv")
