"""What a controller knows of its plant: the observer, and the checks on sensors and valves."""
