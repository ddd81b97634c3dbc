"""`check_batch`: find each cell of the user's own batch in the dataset, and then prove or refute every field."""
