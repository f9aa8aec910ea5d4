"""The routes for a plant: simulate, linearize, control and export."""
