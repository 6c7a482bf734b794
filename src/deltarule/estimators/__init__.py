"""The scikit-learn faces: parameters in, a Model out."""
