"""What padded batches, windows and transitions share: options, the gather, and the batch itself."""
