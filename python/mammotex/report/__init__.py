"""Figures and self-contained HTML pages. They show no path and no identifier."""
