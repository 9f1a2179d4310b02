"""What every other package stands on: processes, faults, locks, secrets and the home folder."""
