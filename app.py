"""Start the web app. The same as `cdad serve`, and the entry point on Hugging Face Spaces."""

import sys

from cdad.cli import main

if __name__ == "__main__":
    main(["serve", *sys.argv[1:]])
