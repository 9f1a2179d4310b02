"""The operator's commands that run on the host, and the resources that they give a workspace."""
