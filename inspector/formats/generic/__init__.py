"""Home-made data, mapped by names and evidence."""
