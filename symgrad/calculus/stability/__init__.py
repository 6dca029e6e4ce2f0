"""The rules that keep exponentials from overflowing, and the algebra behind them."""
