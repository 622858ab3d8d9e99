"""Many cases: finding them, knowing their patients, segmenting them and scoring the results."""
