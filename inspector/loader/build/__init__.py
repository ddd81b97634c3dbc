"""Apply a Layout to its table. Nothing here looks at what a name means, or guesses."""
