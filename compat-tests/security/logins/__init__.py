"""Who gets into a listener: TLS and SASL, with no authorizer."""
