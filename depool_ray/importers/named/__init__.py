"""The corpora that are known by name. Each has a module with `read(spec, reading)`."""
