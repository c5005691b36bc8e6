"""The HTTP server: keys, the callers' protocols and the admin API."""
