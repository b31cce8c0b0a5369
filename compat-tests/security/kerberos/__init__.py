"""Logins with GSSAPI, against MIT's KDC on loopback."""
