"""`ovseg review`."""

from typing import Annotated

import typer

from ovseg_cli.commands import options


def review(
    out: options.RunArgument,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="On 127.0.0.1.", show_default="any free one")
    ] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page.")] = True,
    models: options.ModelsOption = None,
    device: options.DeviceOption = options.DeviceName.AUTO,
) -> None:
    """Examples:

    \b
      ovseg review ovseg-out
      ovseg review labels --port 8400 --no-browser

    Check and correct the tracks on a local page, most flagged first.
    """
    import webbrowser

    from ovseg_cli.commands import terminal
    from ovseg_cli.pipeline.run import Run
    from ovseg_cli.review.server import serve
    from ovseg_cli.store.errors import raise_store_errors

    def announce(address: str) -> None:
        print(f"Reviewing at {address}\nCorrections are saved at once. Ctrl-C stops.", flush=True)
        if browser:
            webbrowser.open(address)

    run = Run(out)
    store_errors = run.find_store_errors(run.require_clips())
    run.clip_names = [name for name in run.clip_names if name not in store_errors]
    if not run.clip_names:
        raise_store_errors(store_errors)
    for error in store_errors.values():
        terminal.warn(error)
    serve(run, options.open_models(models, device), port, announce)
    print("\n`ovseg export` refreshes the exports.")
    raise_store_errors(store_errors)
