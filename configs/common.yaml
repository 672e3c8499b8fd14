# Shared by every command. Hydra writes no files itself: it would do so before an output is known to be free.
defaults:
  - _self_
  - override /hydra/job_logging: none
  - override /hydra/hydra_logging: none

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: outputs/sweeps/${now:%Y-%m-%d_%H-%M-%S}
    subdir: .
  help:
    template: |
      usage: superwriter ${hydra.job.config_name} [-m] [group=option ...] [key=value ...]

      ${groups:${hydra.runtime.choices}}Settings:
      $CONFIG
