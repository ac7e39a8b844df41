"""Translating a promptfoo project. What is known of promptfoo is as of its version 0.126."""
