"""Jobs whose state grows or changes in different ways, and a project that runs them."""
