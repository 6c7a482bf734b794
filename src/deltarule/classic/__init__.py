"""The perceptron of the textbooks, which learns one pattern at a time and shows its working."""
