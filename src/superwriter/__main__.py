from superwriter.cli.main import main

main()
