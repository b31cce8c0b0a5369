"""What the tests share: broker processes and ways to talk to them."""
