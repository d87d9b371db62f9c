"""Entry point of `python -m fire.cli`."""

from fire.cli.main import main

if __name__ == "__main__":
    main()
