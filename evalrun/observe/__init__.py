"""Seeing inside the user's app: the relay for its model calls, and the steps that they show."""
