from mammotex.cli import main

main()
