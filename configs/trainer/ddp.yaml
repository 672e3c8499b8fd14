defaults:
  - single

strategy: ddp
