"""The checks themselves: a file for each family, imported when one of its kinds is used."""
