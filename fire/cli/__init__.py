"""The `flamelab` command. Each subcommand imports its implementation lazily, to keep `--help` fast."""
