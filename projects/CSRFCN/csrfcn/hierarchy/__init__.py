"""Classes that are kinds of other classes."""
