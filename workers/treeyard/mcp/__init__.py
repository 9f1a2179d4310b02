"""`treeyard mcp`: tools with which an agent that a person drives hands work to the fleet, and follows it."""
