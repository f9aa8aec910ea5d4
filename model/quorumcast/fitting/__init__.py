"""What runs only at a fit: from series to committees."""
