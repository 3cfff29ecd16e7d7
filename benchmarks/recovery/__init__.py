"""How long a job stands still after its worker is killed or frozen."""
