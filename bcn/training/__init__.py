"""The one trainer that every model shares: recipes, run folders, checkpoints, devices."""
