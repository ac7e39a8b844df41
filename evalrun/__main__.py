import sys

if __name__ == "__main__":
    # The single-file executable has no interpreter but itself to run a worker with.
    if sys.argv[1:] == ["--worker"]:
        from evalrun.workers.python import main
    else:
        from evalrun.cli import main

    main()
