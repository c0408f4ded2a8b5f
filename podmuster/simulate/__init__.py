"""Replays a workload trace through the policy, on simulated time."""
