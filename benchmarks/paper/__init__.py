"""Reproduces Hu (2024). See docs/paper.md."""
