"""Scripts that rebuild the fitted files in the package and the tests."""
