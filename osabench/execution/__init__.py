"""Scheduling the stages of runs on worker processes, devices and Slurm."""
