"""How well what was served has done with users."""
