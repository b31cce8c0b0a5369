"""More than a broker can take. Its memory stays bounded, and the well-behaved are served."""
