"""Train long-form writing models: plan, write, refine, search, and hierarchical DPO."""
