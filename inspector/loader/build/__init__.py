"""Apply a Layout to its table. This package never guesses, and never interprets a field's name."""
