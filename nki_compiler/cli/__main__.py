"""`python -m nki_compiler.cli` is `nkic`."""

from nki_compiler.cli import main

if __name__ == "__main__":
    main(prog_name="nkic")
