"""What one broker must do on a raw connection: order, waiting, restarts and malformed input."""
