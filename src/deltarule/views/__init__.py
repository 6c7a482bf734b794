"""Text, LaTeX, pages and plots of what the library computed."""
