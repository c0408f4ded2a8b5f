"""The CA and serving certificate of the webhook."""
