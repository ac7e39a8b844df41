"""Commands that advise and gate nothing. Each is one file: its flags, its logic and its text."""
