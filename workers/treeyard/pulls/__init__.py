"""Following each task's pull request, from the sweep's first push until it is merged or closed."""
