"""The recipe schema, overrides, the built-in recipes, and the instantiation of their plugins."""
