"""What other tools' users bring. Nothing below this package knows those tools' names."""
