# @package _global_
# SmolLM2-135M on the bundled rows, sized for a laptop.
defaults:
  - override /stage: sft

data:
  path: ${sample:sft.jsonl}
  batch_size: 3
  row_tokens: 2048
stage:
  learning_rate: 1.0e-4
trainer:
  max_epochs: 2
