from osabench.cli import main

main()
