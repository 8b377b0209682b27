"""An agent's request on its way to the provider and back. `call` tells it from start to end."""
