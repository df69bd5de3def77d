"""Run jobs in this process, in local workers or on Slurm."""
