from nodeproof.cli.start import nodeproof

nodeproof()
