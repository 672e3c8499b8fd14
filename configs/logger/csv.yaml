defaults:
  - wandb

mode: disabled
