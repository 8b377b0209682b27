"""All that builds a checkpoint. `compose` puts one together from its `sources`."""
