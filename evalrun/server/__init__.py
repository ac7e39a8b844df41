"""`evalrun serve`: OmniRoute's eval routes and the viewer, on Starlette."""
