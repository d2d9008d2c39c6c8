from typing import Annotated

import typer

from clawspan_cli import invocation, output, panels

app = typer.Typer(
    name="security",
    help="Look for settings that put secrets or hosts at risk.",
    rich_help_panel=panels.LOGINS,
    no_args_is_help=True,
)


@app.command()
def audit(as_json: Annotated[bool, output.JSON_OPTION] = False) -> None:
    """Report Apps, plain text, loose file modes, literal secrets and broad tokens.

    It contacts no MCP server, and exits with 1 if a finding is critical.
    """
    from clawspan_cli import oneshot
    from clawspan_cli.security import machine
    from clawspan_cli.security.findings import CRITICAL, SEVERITIES
    from clawspan_cli.security.services import check_services
    from clawspan_common.origin import here

    # Files come first, since using the state folder tightens its mode.
    found = [*machine.check_files(here(invocation.options["--profile"]))]
    found += [*machine.check_settings(), *machine.check_listeners(), *oneshot.run(check_services)]
    found.sort(key=lambda finding: SEVERITIES.index(finding.severity))
    summary = {level: sum(f.severity == level for f in found) for level in SEVERITIES}
    if as_json:
        keys = ("checkId", "severity", "detail", "remediation")
        listed = [dict(zip(keys, finding, strict=True)) for finding in found]
        output.print_json({"summary": summary, "findings": listed})
    else:
        for finding in found:
            heading = f"{finding.severity.upper()} {finding.check}"
            print(invocation.inert(f"{heading}\n  {finding.detail}\n  {finding.remedy}\n"))
        print(", ".join(f"{count} {level}" for level, count in summary.items()))
    raise typer.Exit(1 if summary[CRITICAL] else 0)
