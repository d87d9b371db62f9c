"""The commands on tables: `tune` and `reduct`."""
