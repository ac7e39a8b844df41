"""Records, options, errors, secrets and templates: what every other layer shares."""
