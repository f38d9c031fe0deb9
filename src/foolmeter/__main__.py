from foolmeter.cli.main import main

main()
