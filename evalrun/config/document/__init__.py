"""A user's YAML or JSON: parsed with places, validated, and its mistakes explained."""
