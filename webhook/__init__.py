"""Admission webhooks for pods and Jobs."""
