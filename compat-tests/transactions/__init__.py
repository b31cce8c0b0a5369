"""Exactly once: real transactional applications under kills, and transactions through crashes."""
