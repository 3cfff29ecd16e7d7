"""Where the commands listen unless they are told otherwise."""

LOOPBACK = "127.0.0.1"
FLOWER_PORT = 5555
