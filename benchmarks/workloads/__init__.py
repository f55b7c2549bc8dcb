"""What every contender is given. Nothing here imports a contender's framework."""
