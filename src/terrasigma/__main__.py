from terrasigma.cli import main

main()
