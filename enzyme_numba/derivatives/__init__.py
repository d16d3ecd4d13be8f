"""Requests: what each kind of derivative computes, as IR emitted in place of a call to it."""
