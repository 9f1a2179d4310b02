"""A person's own hands on a task: `shell`, `checkout` and `submit`."""
