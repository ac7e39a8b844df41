"""Pure statistics, on counts and histograms, so that a million cases cost no more than ten."""
