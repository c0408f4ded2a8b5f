"""What the command line and the dashboard say about jobs and tenants, read with the user's own credentials."""
