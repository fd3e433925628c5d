"""`python -m tensorpost_service`, the same as the `tensorpost` command."""

from .cli import main

if __name__ == "__main__":
    main()
