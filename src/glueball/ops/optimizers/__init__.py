"""The update rules of the optimizers, and the operators that apply them."""
