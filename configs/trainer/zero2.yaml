defaults:
  - single

strategy: zero2
