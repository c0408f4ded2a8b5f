from podmuster.cli import main

main()
