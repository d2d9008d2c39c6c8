from clawspan_cli.main import main

main()
