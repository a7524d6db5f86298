"""The vector dialect, in registers of fixed and scalable length."""
