"""The TOML config: its schema, presets and sweeps."""
