# @package _global_
# SmolLM2-135M on the bundled trees, sized for a laptop.
defaults:
  - override /stage: hdpo

data:
  path: ${sample:trees}
  batch_size: 6
  row_tokens: 2048
stage:
  learning_rate: 5.0e-6
trainer:
  max_epochs: 2
