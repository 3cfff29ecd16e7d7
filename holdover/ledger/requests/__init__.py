"""What producers ask for: new jobs, ticks, cancelling and retrying."""
