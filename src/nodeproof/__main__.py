from nodeproof.cli.main import main

main()
