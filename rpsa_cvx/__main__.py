"""``python -m rpsa_cvx`` is ``rpsa-cvx``."""

from rpsa_cvx.cli import main

if __name__ == "__main__":
    main(prog_name="rpsa-cvx")
