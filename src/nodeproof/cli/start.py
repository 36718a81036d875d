"""Where the installed commands start. Signals are caught before anything else is imported."""

from nodeproof.cli import signals


def nodeproof() -> None:
    signals.hold()
    from nodeproof.cli.entry import guarded

    with guarded():
        from nodeproof.cli.main import main
    main()


def cuda_memtest() -> None:
    signals.hold()
    from nodeproof.cli.entry import LEGACY_PREFIX, guarded

    with guarded(LEGACY_PREFIX):
        from nodeproof.cli.legacy.main import main
    main()
