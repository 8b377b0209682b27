#!/usr/bin/env python
from ctxweb.cli import main

if __name__ == "__main__":
    main()
