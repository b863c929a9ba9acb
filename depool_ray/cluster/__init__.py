"""The only package that imports Ray. `connect` must run before any other module is imported."""
