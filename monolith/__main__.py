from monolith.cli.main import main

main()
