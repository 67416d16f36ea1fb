"""The command: arguments in, calls to the public API, text out."""
