defaults:
  - base

name: sft
learning_rate: 2.0e-5
