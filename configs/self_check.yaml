defaults:
  - common
  - shape: qwen2_5_7b
  - _self_

accelerator: cuda # or cpu, with a small shape
tokens: 32768 # of each sequence in the long pair
