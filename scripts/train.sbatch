#!/usr/bin/env bash
# From the repository's root, with its environment active:
#   sbatch scripts/train.sbatch experiment=hdpo_7b model.path=SFT/model data.path=TREES output_dir=RUN
# The data, the cache and output_dir must be on a file system that every node sees.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gres=gpu:8
#SBATCH --cpus-per-task=8
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
# Long enough for one step and one checkpoint.
#SBATCH --signal=USR1@900

# The default output_dir is the same after a requeue, so the run finds its checkpoint.
srun --kill-on-bad-exit=1 python src/train.py \
    output_dir="outputs/slurm-$SLURM_JOB_ID" trainer.num_nodes="$SLURM_NNODES" "$@"
status=$?

# 75: the run saved a checkpoint and stopped. 138: the signal came before the first step, when the caches hold
# all that was done. On pre-emption, SLURM requeues the job itself.
if [ "$status" -eq 75 ] || [ "$status" -eq 138 ]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
