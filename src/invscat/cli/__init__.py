"""The command line: parse, call the library, print. Numerical libraries load only when a command runs."""
