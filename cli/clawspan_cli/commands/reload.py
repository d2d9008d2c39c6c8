import typer

from clawspan.v1 import registry_pb2 as pb
from clawspan_cli import panels
from clawspan_cli.servers import calls

app = typer.Typer()


@app.command(rich_help_panel=panels.SERVERS)
def reload() -> None:
    """Have every hub reconnect to its servers and list their tools afresh."""
    calls.ask(lambda registry, _: registry.Reload(pb.ReloadRequest()))
    print("Every hub will reconnect to its servers, once the calls in flight have finished.")
