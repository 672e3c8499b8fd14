"""The commands. The only code that sees Hydra."""
