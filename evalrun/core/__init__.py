"""Records, errors, templates and the runner for user code: what every other layer shares."""
