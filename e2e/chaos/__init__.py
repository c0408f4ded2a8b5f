"""A seeded run of mixed work under faults, judged from etcd's own history. See docs/failures.md."""
