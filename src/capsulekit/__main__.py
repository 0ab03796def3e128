"""The `capsule` command."""


def main() -> None:
    from capsulekit.cli import capsule

    capsule(prog_name="capsule")


if __name__ == "__main__":
    main()
