"""How much worse than a tuned sweep is one untuned run? See docs/regret.md."""
