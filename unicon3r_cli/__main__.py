from unicon3r_cli.cli.main import main

main()
