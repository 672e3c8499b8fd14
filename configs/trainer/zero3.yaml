defaults:
  - single

strategy: zero3
