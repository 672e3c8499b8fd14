# @package _global_
# The 7B recipe on one GPU of 80 GB, with LoRA.
defaults:
  - sft_7b
  - override /trainer: single

model:
  lora:
    rank: 64
stage:
  learning_rate: 2.0e-4
