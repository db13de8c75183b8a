from ovseg_cli.main import main

main()
