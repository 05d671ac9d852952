"""Pictures. Every function takes matplotlib axes, or makes them, and returns them."""
