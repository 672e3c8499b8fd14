"""SFT and hierarchical DPO over one grouped, padding-free forward."""
