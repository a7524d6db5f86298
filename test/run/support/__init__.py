"""What tests of several subjects build their programs from, and call them with."""
