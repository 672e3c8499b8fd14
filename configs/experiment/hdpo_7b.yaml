# @package _global_
# Qwen2.5-7B at 32k tokens on 8 GPUs of 80 GB. Give it your data with data.path.
defaults:
  - override /model: qwen2_5_7b
  - override /stage: hdpo
  - override /trainer: zero3

data:
  path: ${sample:trees}
  max_length: 32768
  row_tokens: 65536 # any pair fits in one pass
  batch_size: 32
  val_fraction: 0.02
trainer:
  max_epochs: 1
