"""What runs in the peers' environment. None of it may import Holdover."""
