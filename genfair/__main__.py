from genfair.cli import main

main()
