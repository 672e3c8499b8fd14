# @package _global_
# All weights of as many of the 7B shape's layers as one GPU of 80 GB holds beside TRL's reference model.
defaults:
  - gpu_lora
  - _self_

shape:
  num_hidden_layers: 6
overrides: [model=qwen2_5_7b, data.max_length=32768, data.row_tokens=65536]
setups:
  hdpo:
    trl_no_checkpointing:
      overrides: ${..ours.overrides}
      trl: {precompute_ref_log_probs: true, gradient_checkpointing: false, use_liger_kernel: true, drop_padding_mask: true}
