"""From a run's rows and its thresholds to a verdict."""
