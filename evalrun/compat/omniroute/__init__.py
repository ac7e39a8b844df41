"""OmniRoute's suites, library calls and JSON shapes."""
