from ctxweb.cli import main

main()
