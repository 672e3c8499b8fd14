defaults:
  - single

strategy: zero3_offload
