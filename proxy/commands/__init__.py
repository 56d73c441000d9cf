"""The subcommands other than `serve`, and the reading of the files that they take."""
