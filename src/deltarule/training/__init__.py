"""The ways to train a perceptron."""
