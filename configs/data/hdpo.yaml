defaults:
  - base
  - pair_selection
