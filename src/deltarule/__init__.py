"""Multilayer perceptrons trained by backpropagation."""
