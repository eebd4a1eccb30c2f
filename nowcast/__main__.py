"""`python -m nowcast`."""

from nowcast.cli.main import main

main()
