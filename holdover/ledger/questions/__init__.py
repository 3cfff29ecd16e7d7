"""What operations ask of people, and their answers."""
