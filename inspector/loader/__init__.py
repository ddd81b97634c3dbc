"""`load`: find the steps, infer a Layout where no format states one, verify it, and build the Dataset."""
