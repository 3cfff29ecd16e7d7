"""`python probe.py URL` prints the page, and fails unless it is there. The image has no curl."""

import sys
import urllib.request

# A container may be given a proxy, which cannot reach its neighbours.
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
try:
    with direct.open(sys.argv[1], timeout=10) as response:
        print(response.read().decode())
except OSError as error:
    sys.exit(f"{sys.argv[1]}: {error}")
