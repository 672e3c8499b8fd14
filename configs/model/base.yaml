path: ??? # a hub name or a folder
attention: auto # or cudnn, flash-attn, torch-flash, cpu-flash, sdpa
checkpointing: auto # recompute only what memory demands; or none, selective, full, offload
export_dtype: bfloat16 # rounded stochastically, which keeps small updates; float32 is exact, unless loaded in bf16
lora:
  rank: 0 # 0 trains every weight
  alpha: null # null takes the rank
  targets: [q_proj, k_proj, v_proj, o_proj, gate_proj, up_proj, down_proj]
