"""A fleet of three hosts under seeded faults, and a checker of what it did. CONTRIBUTING.md has the method."""
