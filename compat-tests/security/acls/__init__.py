"""What a broker with an authorizer lets its users do."""
