"""Config keys, loading and validating configs, and choosing the device."""
