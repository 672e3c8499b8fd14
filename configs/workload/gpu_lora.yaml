# @package _global_
# The 7B shape with LoRA on one GPU of 80 GB. Without checkpointing, TRL does not fit.
defaults:
  - override /shape: qwen2_5_7b

scale: 8
rounds: 1
peak_tflops: 989 # an H100's or H200's dense bf16
overrides: [model=qwen2_5_7b, model.lora.rank=64, stage.learning_rate=1e-5, data.max_length=32768, data.row_tokens=65536]
setups:
  hdpo:
    ours:
      # At the usual beta, bf16's rounding over such long responses would hide whether the losses agree.
      overrides: &beta [stage.beta=0.01]
    ours_low_memory: null
    trl_default:
      overrides: *beta
    trl_tuned: # needs liger-kernel
      overrides: *beta
      trl: {gradient_checkpointing: true, selective_checkpointing: true, use_liger_kernel: true, drop_padding_mask: true}
    trl_compiled:
      overrides: *beta
      trl: {gradient_checkpointing: true, drop_padding_mask: true}
  sft:
    trl_default: null
    trl_tuned:
      trl: {gradient_checkpointing: true, selective_checkpointing: true, use_liger_kernel: true}
