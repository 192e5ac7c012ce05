"""The commands, as functions. The command line and job files call these and nothing else."""
