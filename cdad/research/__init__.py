"""`cdad bench` and `cdad check-gpu`. Nothing else imports it."""
