#!/bin/bash
# The driver as a small Slurm job, which asks for its workers as further jobs.
# From the top of the checkout, with dfs and dask-jobqueue in the active environment:
#   sbatch deploy/slurm.sh 2027-01-01 /scratch/lake /scratch/runs
#SBATCH --job-name=dfs
#SBATCH --cpus-per-task=2
#SBATCH --mem=4G
#SBATCH --time=08:00:00
#SBATCH --requeue
set -euo pipefail

usage="usage: sbatch deploy/slurm.sh DATE LAKE RUNS"

# exec, so that Slurm's SIGTERM reaches dfs, which then cancels the workers. A requeued job resumes.
exec dfs run jobs/nightly.toml --cluster=deploy/clusters/slurm.toml \
    --set="date=${1:?$usage}" --set="lake=${2:?$usage}" --set="runs=${3:?$usage}"
