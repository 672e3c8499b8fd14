# @package _global_
# Finds TRL's fastest set-up on a CPU, with a tenth of the default shape's layers and vocabulary.
shape: {num_hidden_layers: 3, vocab_size: 4915}
steps: 3
rounds: 1
setups:
  hdpo:
    ours_low_memory: null
    trl_default: null
    trl_grouped:
      trl:
        precompute_ref_log_probs: true
        gradient_checkpointing: false
        per_device_train_batch_size: 2
        gradient_accumulation_steps: 3
        train_sampling_strategy: group_by_length
        remove_unused_columns: false
    # No option of TRL's: these borrow the setting that our trainer gives the C library's allocator.
    trl_tuned_our_allocator:
      trl: {precompute_ref_log_probs: true, gradient_checkpointing: false, keep_freed_memory: true}
    trl_compiled_our_allocator:
      trl: {precompute_ref_log_probs: true, gradient_checkpointing: false, keep_freed_memory: true, torch_compile: true}
    trl_unmasked:
      trl: {precompute_ref_log_probs: true, gradient_checkpointing: false, keep_freed_memory: true, drop_padding_mask: true}
  sft:
    trl_default: null
    trl_packed:
      trl: {gradient_checkpointing: false, packing: true, max_length: 2048}
    trl_compiled:
      trl: {gradient_checkpointing: false, torch_compile: true}
